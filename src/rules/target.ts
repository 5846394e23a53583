// Servers disagree about odd paths: Express leaves `..` alone, nginx takes %2F for a slash, Tomcat drops `;x=1`
// and IIS takes a backslash for a slash. A rule that fits any of these readings applies, so none is a way round it.

const ABSOLUTE_FORM = /^[a-z][a-z\d+.-]*:[/\\]{2}([^/\\?#]*)/i;
const ODD = /[%;\\]|\/\.|^\/\//;
const ESCAPES = /(?:%[\da-f]{2})+/gi;
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

/** Never throws: a stray % stays as it is. */
export function percentDecoded(text: string): string {
  if (!text.includes('%')) return text;
  return text.replace(ESCAPES, (run) =>
    utf8.decode(Uint8Array.from(run.slice(1).split('%'), (hex) => Number.parseInt(hex, 16))),
  );
}

/** In lower case, and without its port or trailing dot. */
export function bareHost(host: string): string {
  const colon = host.indexOf(':', host.indexOf(']') + 1);
  const name = colon < 0 ? host : host.slice(0, colon);
  return (name.endsWith('.') ? name.slice(0, -1) : name).toLowerCase();
}

/** The host that a target in absolute form names. */
export function hostIn(target: string): string | undefined {
  const authority = target[0] === '/' ? undefined : ABSOLUTE_FORM.exec(target)?.[1];
  return authority?.slice(authority.lastIndexOf('@') + 1);
}

function pathIn(target: string): string {
  const path = target[0] === '/' ? target : target.replace(ABSOLUTE_FORM, '');
  const query = path.indexOf('?');
  const beforeQuery = query < 0 ? path : path.slice(0, query);
  const fragment = beforeQuery.indexOf('#');
  return fragment < 0 ? beforeQuery : beforeQuery.slice(0, fragment);
}

function segmentsOf(path: string): string[] {
  const segments: string[] = [];
  for (let start = 0; start < path.length; ) {
    const slash = path.indexOf('/', start);
    const end = slash < 0 ? path.length : slash;
    if (end > start) segments.push(path.slice(start, end));
    start = end + 1;
  }
  return segments;
}

function withoutDots(segments: readonly string[]): string {
  const kept: string[] = [];
  for (const segment of segments) {
    if (/^(?:\.|%2e){2}$/i.test(segment)) kept.pop();
    else if (!/^(?:\.|%2e)$/i.test(segment)) kept.push(segment);
  }
  return `/${kept.join('/')}`;
}

/** Each gives what servers may make of a path, the most thorough first. Any of them may also leave it alone. */
const REWRITES: readonly ((path: string) => string[])[] = [
  (path) => [path.replace(/%2f|%5c/gi, '/')],
  (path) => [path.replaceAll('\\', '/')],
  (path) => [path.replace(/;[^/]*/g, ''), path.split(';', 1)[0]!],
  // `new URL('//x/login', base)` takes the x for a host.
  (path) => [path, path.replace(/^\/{2,}[^/]+(?=\/[^/])/, '')],
  (path) => (/\/(?:\.|%2e)/i.test(path) ? [withoutDots(segmentsOf(path)), withoutDots(path.slice(1).split('/'))] : []),
];

/** The ways to read a target's path, as decoded segments in their own case. The first is the fully resolved one. */
export function readingsOf(target: string): string[][] {
  const path = pathIn(target);
  if (!ODD.test(path)) return [segmentsOf(path)];
  let paths = [path];
  for (const rewrite of REWRITES) paths = [...new Set(paths.flatMap((each) => [...rewrite(each), each]))];
  return paths.map((each) => segmentsOf(each).map(percentDecoded));
}
