// What PostgreSQL's errors mean for a call, and for whoever reads them.

export const UNDEFINED_TABLE = '42P01';
export const INSUFFICIENT_PRIVILEGE = '42501';
/** The connection leads to a standby, as it may after a failover. */
export const READ_ONLY = '25006';

/**
 * The server is well and has written nothing: a lock or statement timeout, a deadlock or a conflict with another program, too long a
 * pause in this process, or no room for another connection.
 */
const BUSY = ['55P03', '57014', '40P01', '40001', '25P03', '53300'];

const TLS_REMEDIES: readonly [RegExp, string][] = [
  [/does not support SSL/, 'Turn TLS on in the server, or use sslmode=disable.'],
  [/no encryption|SSL off|(SSL|TLS).* required|connection is insecure/, 'Add sslmode=require to the URL.'],
  [/altnames|match certificate/, 'Use a host name that the certificate has, or sslmode=verify-ca with sslrootcert.'],
  [
    /certificate has expired|certificate is not yet valid/,
    "Renew the server's certificate, or check this machine's clock.",
  ],
  [/client certificate|certificate required/, 'Give your certificate and its key as sslcert=FILE and sslkey=FILE.'],
  [
    /self.signed certificate|unable to (get|verify) .*certificate/,
    "Give the server's CA as sslrootcert=FILE, or use sslmode=require to encrypt without verifying.",
  ],
];

export const codeOf = (error: unknown): string => String((error as { code?: string }).code);

export const isBusy = (error: unknown): boolean => BUSY.includes(codeOf(error));

/** Whether the connection failed, and not the statement. Only the server's own errors have a severity. */
export const isConnectionLost = (error: unknown): boolean =>
  !('severity' in Object(error)) || /^(08|57P)/.test(codeOf(error));

/** For an error in connecting. */
export function withRemedy(error: Error): Error {
  const [, remedy] = TLS_REMEDIES.find(([sign]) => sign.test(error.message)) ?? [];
  return remedy ? new Error(`${error.message.trimEnd()}. ${remedy}`) : error;
}
