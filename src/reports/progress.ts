const REDRAW_MS = 250;
const CLEAR_LINE = '\r\x1b[K';

export interface Terminal {
  write(text: string): unknown;
}

export interface ProgressLine<Progress> {
  readonly show: (progress: Progress) => void;
  readonly clear: () => void;
}

/** One line on a terminal, redrawn in place. A short run never shows it. */
export function progressLine<Progress>(
  terminal: Terminal,
  describe: (progress: Progress) => string,
  now: () => number = Date.now,
): ProgressLine<Progress> {
  let drawnAt = now();
  let isShown = false;
  return {
    show(progress) {
      if (now() - drawnAt < REDRAW_MS) return;
      drawnAt = now();
      isShown = true;
      terminal.write(CLEAR_LINE + describe(progress));
    },
    clear() {
      if (isShown) terminal.write(CLEAR_LINE);
    },
  };
}
