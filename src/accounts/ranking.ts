import { Heap } from '../common/heap.js';
import { nextTurn } from '../common/timers.js';

/** Requests are served between so many rows of a list. */
export const ROWS_PER_TURN = 2048;

type Ranked = { readonly rule: string; readonly key: string };
type Weighed = Ranked & { readonly name: string; readonly used: number };

const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

export const byRuleAndKey = (a: Ranked, b: Ranked): number => compareText(a.rule, b.rule) || compareText(a.key, b.key);

export const heaviestFirst = (a: Weighed, b: Weighed): number =>
  b.used - a.used || byRuleAndKey(a, b) || compareText(a.name, b.name);

/** The first `top` rows in that order, of which it holds no more. Without `top` it holds the thread while it sorts. */
export async function ranked<Row>(
  rows: AsyncIterable<Row> | Iterable<Row>,
  order: (a: Row, b: Row) => number,
  top?: number,
): Promise<Row[]> {
  const list: Row[] = [];
  if (top === undefined) {
    for await (const row of rows) list.push(row);
    return list.sort(order);
  }
  const lastFirst = new Heap<Row>((a, b) => order(b, a));
  let room = top;
  for await (const row of rows) {
    if (room > 0) room--;
    else if (order(row, lastFirst.first!) < 0) lastFirst.takeFirst();
    else continue;
    lastFirst.add(row);
  }
  while (lastFirst.first) if (list.push(lastFirst.takeFirst()!) % ROWS_PER_TURN === 0) await nextTurn();
  return list.reverse();
}
