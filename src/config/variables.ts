export type Variables = Readonly<Record<string, string | undefined>>;

const VARIABLE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^{}]*))?\})?/g;

/** Replaces each `${NAME}`. Gives nothing if a variable had to be reported. */
export function expand(
  text: string,
  variables: Variables,
  report: (problem: string, remedy: string) => void,
): string | undefined {
  let isWhole = true;
  const expanded = text.replace(VARIABLE, (found, name?: string, fallback?: string) => {
    if (found === '$${') return '${';
    const given = name !== undefined && Object.hasOwn(variables, name) ? variables[name] : undefined;
    const value = given || fallback;
    if (value !== undefined) return value;
    isWhole = false;
    if (name === undefined) {
      report('A ${ starts no variable', `Write \${NAME}, \${NAME:-default}, or $\${ for the characters themselves.`);
    } else {
      const remedy = `Set it in the environment, or give a default: \${${name}:-value}.`;
      report(`\${${name}} is ${given === '' ? 'empty' : 'not set'}`, remedy);
    }
    return '';
  });
  return isWhole ? expanded : undefined;
}
