/** Which requests something is for. A missing list means any. Hosts are in lower case, and methods in upper. */
export interface Match {
  readonly path?: readonly string[] | undefined;
  readonly method?: readonly string[] | undefined;
  readonly host?: readonly string[] | undefined;
  /** By name, in lower case. Each must have one of its values, or be present if that is `*`. */
  readonly header?: Readonly<Record<string, readonly string[]>> | undefined;
  readonly query?: Readonly<Record<string, readonly string[]>> | undefined;
  /** The names of MCP tools, in which `*` stands for any text. */
  readonly tool?: readonly string[] | undefined;
}
