/** Whether a value fits a pattern that was split at each `*`, which stands for any text or none. It never backtracks. */
export function fitsWildcard(pieces: readonly string[], value: string): boolean {
  if (pieces.length === 1) return value === pieces[0];
  if (!value.startsWith(pieces[0]!)) return false;
  let from = pieces[0]!.length;
  for (let i = 1; i < pieces.length - 1; i++) {
    const at = value.indexOf(pieces[i]!, from);
    if (at < 0) return false;
    from = at + pieces[i]!.length;
  }
  const last = pieces.at(-1)!;
  return value.length - last.length >= from && value.endsWith(last);
}
