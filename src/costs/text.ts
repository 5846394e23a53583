export const CHARACTERS_PER_TOKEN = 4;

const BEYOND_LATIN = /[\u0250-\uffff]/;

/** An estimate, with its fraction. Tokenizers have learnt longer pieces of some scripts than of others. */
export function tokensIn(text: unknown): number {
  if (typeof text !== 'string') return 0;
  const start = text.search(BEYOND_LATIN);
  if (start < 0) return text.length / CHARACTERS_PER_TOKEN;
  let eighths = 2 * start;
  for (let i = start; i < text.length; i++) {
    const code = text.charCodeAt(i);
    // Latin; Greek to Arabic; Indic scripts, Thai and symbols; Chinese, Japanese, Korean and each half of an emoji.
    eighths += code < 0x250 ? 2 : code < 0x900 ? 3 : code < 0x2e80 ? 4 : 8;
  }
  return eighths / 8;
}
