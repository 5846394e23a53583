// Servers disagree about odd paths: Express leaves `..` alone, nginx takes %2F for a slash, Tomcat drops `;x=1`
// and IIS takes a backslash for a slash. A rule that fits any of these readings applies, so none is a way round it.

const ABSOLUTE_FORM = /^[a-z][a-z\d+.-]*:[/\\]{2}([^/\\?#]*)/i;
const ODD = /[%;\\]|\/\.|^\/\//;
const ESCAPES = /(?:%[\da-f]{2})+/gi;
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

/** Never throws: a stray % stays as it is. */
export function percentDecoded(text: string): string {
  if (!text.includes('%')) return text;
  return text.replace(ESCAPES, (run) => {
    const bytes = run
      .slice(1)
      .split('%')
      .map((hex) => Number.parseInt(hex, 16));
    return utf8.decode(new Uint8Array(bytes));
  });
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

const MAX_READINGS = 16;
const MAX_TOTAL_LENGTH = 32_768;

interface Readings {
  readonly target: string;
  readonly all: readonly (readonly string[])[];
  /** If false, there were too many, and only the first is given. */
  readonly isComplete: boolean;
}

function read(target: string): Readings {
  const path = pathIn(target);
  if (!ODD.test(path)) return { target, all: [segmentsOf(path)], isComplete: true };
  let paths = [path];
  let isComplete = true;
  for (const rewrite of REWRITES) {
    paths = [...new Set(paths.flatMap((each) => [...rewrite(each), each]))];
    isComplete &&= paths.length <= Math.max(1, Math.min(MAX_READINGS, MAX_TOTAL_LENGTH / path.length));
    if (!isComplete) paths.length = 1;
  }
  return { target, all: paths.map((each) => segmentsOf(each).map(percentDecoded)), isComplete };
}

// One request asks several times: for its rules, its parameters and its upstream.
let latest = read('');

function recall(target: string): Readings {
  if (target !== latest.target) latest = read(target);
  return latest;
}

/** The ways to read a target's path, as decoded segments in their own case. The first is the fully resolved one. */
export const readingsOf = (target: string): Readings['all'] => recall(target).all;

/** Whether the path has more readings than it is reasonable to check. Such a request must be refused. */
export const isTooAmbiguous = (target: string): boolean => !recall(target).isComplete;
