const MAX_WORD_LENGTH = 64;

/** Edits that turn one word into the other, where swapping two neighbours is one edit. */
function distance(a: string, b: string): number {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  for (let i = 1; i <= a.length; i++) {
    const above = rows[i - 1]!;
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const swap =
        i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? rows[i - 2]![j - 2]! + 1 : Infinity;
      row.push(Math.min(above[j]! + 1, row[j - 1]! + 1, above[j - 1]! + (a[i - 1] === b[j - 1] ? 0 : 1), swap));
    }
    rows.push(row);
  }
  return rows[a.length]![b.length]!;
}

/** The choice that the word is probably a slip for. */
export function nearest(word: string, choices: readonly string[]): string | undefined {
  const typed = word.slice(0, MAX_WORD_LENGTH).toLowerCase();
  const edits = choices.map((choice) => distance(typed, choice.toLowerCase()));
  const fewest = Math.min(...edits);
  return fewest <= Math.max(1, Math.floor(typed.length / 3)) ? choices[edits.indexOf(fewest)] : undefined;
}

export function suggest(word: string, choices: readonly string[]): string {
  const meant = nearest(word, choices);
  return meant === undefined ? `Use one of: ${choices.join(', ')}.` : `Did you mean ${meant}?`;
}
