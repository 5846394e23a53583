/** Sorting is put off until this many rows more than are wanted have come. */
const SLACK = 10_000;

type Ranked = { readonly rule: string; readonly key: string };
type Weighed = Ranked & { readonly name: string; readonly used: number };

const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

export const byRuleAndKey = (a: Ranked, b: Ranked): number => compareText(a.rule, b.rule) || compareText(a.key, b.key);

export const heaviestFirst = (a: Weighed, b: Weighed): number =>
  b.used - a.used || byRuleAndKey(a, b) || compareText(a.name, b.name);

/** The first `top` rows in that order. It holds few more than that at any time. */
export async function ranked<Row>(
  rows: AsyncIterable<Row> | Iterable<Row>,
  order: (a: Row, b: Row) => number,
  top = Infinity,
): Promise<Row[]> {
  let kept: Row[] = [];
  for await (const row of rows) if (kept.push(row) >= top + SLACK) kept = kept.sort(order).slice(0, top);
  return kept.sort(order).slice(0, top);
}
