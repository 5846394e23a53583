export const CHARACTERS_PER_TOKEN = 4;

const BEYOND_LATIN = /[\u0250-\uffff]/;
/** A longer text is judged by a sample, since reading all of it would hold up other requests. */
const MAX_READ_WHOLE = 64 * 1024;
const SAMPLES = 4096;
/** Its multiples spread evenly, so that no period in the text keeps step with the sample. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** Latin; Greek to Arabic; Indic scripts, Thai and symbols; Chinese, Japanese, Korean and each half of an emoji. */
const eighthsFor = (code: number): number => (code < 0x250 ? 2 : code < 0x900 ? 3 : code < 0x2e80 ? 4 : 8);

/** An estimate, with its fraction. Tokenizers have learnt longer pieces of some scripts than of others. */
export function tokensIn(text: unknown): number {
  if (typeof text !== 'string') return 0;
  if (text.length > MAX_READ_WHOLE) return sampledTokensIn(text);
  const start = text.search(BEYOND_LATIN);
  if (start < 0) return text.length / CHARACTERS_PER_TOKEN;
  let eighths = 2 * start;
  for (let i = start; i < text.length; i++) eighths += eighthsFor(text.charCodeAt(i));
  return eighths / 8;
}

function sampledTokensIn(text: string): number {
  const stretch = text.length / SAMPLES;
  let eighths = 0;
  for (let i = 0; i < SAMPLES; i++)
    eighths += eighthsFor(text.charCodeAt(Math.floor((i + ((i * GOLDEN_RATIO) % 1)) * stretch)));
  return (eighths * stretch) / 8;
}
