import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.js';
import type { ListenAddress } from '../config/fields.js';
import { LISTENER_KEYS } from '../config/read.js';
import { isLoopback } from '../config/sections/admin.js';

/** The settings that a reload cannot change. */
const startupSettingsOf = ({ store, gateway, service, admin }: Config): Record<string, unknown> => ({
  store,
  'gateway.listen': gateway?.listen,
  'service.listen': service?.listen,
  'service.grpc': service?.grpc,
  'admin.listen': admin?.listen,
  'admin.metrics': admin?.metrics,
});

/** The names of the settings that are read once, and that the file has changed since. */
export function needingRestart(startedWith: Config, written: Config): string[] {
  const [before, after] = [startupSettingsOf(startedWith), startupSettingsOf(written)];
  return Object.keys(before).filter((name) => !isDeepStrictEqual(before[name], after[name]));
}

/** Taking a section out of the file does not close its listener, which must not lose its token or its settings. */
export function withOpenListeners(written: Config, startedWith: Config, inForce: Config): Config {
  const dropped = LISTENER_KEYS.filter((name) => startedWith[name] && !written[name]);
  const next: Config = { ...written, ...Object.fromEntries(dropped.map((name) => [name, inForce[name]])) };
  // Nor does moving it to loopback, where the file needs no token.
  const withToken = <Section extends { token?: unknown }>(section: Section, earlier: Section | undefined): Section => ({
    ...section,
    token: section.token ?? earlier?.token,
  });
  const isOpen = (address: ListenAddress | undefined): boolean => address !== undefined && !isLoopback(address.host);
  const { service, admin } = startedWith;
  if (next.service && [service?.listen, service?.grpc].some(isOpen))
    next.service = withToken(next.service, inForce.service);
  if (next.admin && isOpen(admin?.listen)) next.admin = withToken(next.admin, inForce.admin);
  return next;
}
