// The admin listener serves the library under this name.
export { default } from 'uplot';
