export { renderHtml } from './output/html.js';
export { ProgressLine } from './output/progress.js';
export { renderText } from './output/terminal.js';
export { toJson } from './output/text.js';
export { replay } from './replay.js';
