// Runs in the HTML report, after uPlot. Draws a chart in each figure, from the series that it carries.

/// <reference types="uplot" />
/** @import { ChartData } from './html.js' */

const DAY_MS = 86_400_000;
/** Half the width of a date, which is centred on its tick and may stand at the very end of the axis. */
const LABEL_OVERHANG = 38;
const WHOLE_STEPS = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();

/** @param {string} name */
const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);
const compact = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 });
/** @param {number} ms */
const dateOf = (ms) => new Date(ms).toISOString().slice(0, 10);
/** @param {number} ms */
const clockOf = (ms) => new Date(ms).toISOString().slice(11, 19);

/** @type {uPlot.Axis.DynamicValues} */
function timeLabels(_chart, times, _axis, _space, gapMs) {
  const dates = times.map(dateOf);
  if (gapMs >= DAY_MS) return dates;
  return times.map((ms, i) => {
    const clock = gapMs < 60_000 ? clockOf(ms) : clockOf(ms).slice(0, 5);
    return dates[i] === dates[i - 1] ? clock : `${clock}\n${dates[i]}`;
  });
}

const AXIS = { stroke: colour('--muted'), font: '12px system-ui, sans-serif', ticks: { show: false } };
/** Labels show whole seconds, so ticks come no closer. */
const TIME_AXIS = {
  ...AXIS,
  grid: { show: false },
  /** @type {uPlot.Axis.Space} */
  space: (_chart, _axis, min, max, width) => Math.max(80, Math.floor((1000 * width) / (max - min))),
  size: 42,
  values: timeLabels,
};
/** @type {uPlot.Axis} */
const COUNT_AXIS = {
  ...AXIS,
  grid: { stroke: colour('--line'), width: 1 },
  size: 46,
  incrs: WHOLE_STEPS,
  values: (_chart, ticks) => ticks.map(compact.format),
};

/** @type {(label: string, fill: string) => uPlot.Series} */
const bars = (label, fill) => ({
  label,
  fill: colour(fill),
  width: 0,
  paths: uPlot.paths.bars?.({ align: 1, size: [0.85, Infinity] }),
  points: { show: false },
  value: (_chart, count) => count?.toLocaleString('en-US') ?? '–',
});

/** @param {HTMLElement} figure */
function draw(figure) {
  /** @type {ChartData} */
  const { from, start, stepMs, matched, refused } = JSON.parse(String(figure.dataset.series));
  const times = matched.map((_, i) => Date.parse(start) + i * stepMs);
  const size = () => ({ width: figure.clientWidth, height: 220 });
  // A bar stands to the right of its time, so the nearest time is often the next bar's.
  /** @type {uPlot.Cursor.DataIdxRefiner} */
  const barAt = (_chart, _series, nearest, time) =>
    nearest > 0 && time < Number(times[nearest]) ? nearest - 1 : nearest;
  /** @type {uPlot.Series.Value} */
  const startOfBar = (_chart, ms) => {
    const time = Math.max(ms, Date.parse(from));
    return ms === null ? '–' : `${dateOf(time)} ${clockOf(time)}`;
  };
  /** @type {uPlot.Options} */
  const options = {
    ...size(),
    ms: 1,
    padding: [12, LABEL_OVERHANG, 0, 0],
    tzDate: (ms) => uPlot.tzDate(new Date(ms), 'Etc/UTC'),
    cursor: { y: false, points: { show: false }, sync: { key: 'report' }, dataIdx: barAt },
    scales: {
      // uPlot widens the range of a single time by itself.
      x: { range: (_chart, min, max) => [min, (times.length > 1 ? max : min) + stepMs] },
      y: { range: (_chart, _min, max) => [0, Math.max(1, max) * 1.05] },
    },
    axes: [TIME_AXIS, COUNT_AXIS],
    series: [{ label: 'UTC', value: startOfBar }, bars('Requests', '--requests'), bars('Refused', '--refused')],
  };
  const chart = new uPlot(options, [times, matched, refused], figure);
  const redraw = () => chart.setSize(size());
  new ResizeObserver(redraw).observe(figure);
  for (const media of ['print', '(prefers-color-scheme: dark)']) matchMedia(media).addEventListener('change', redraw);
}

document.querySelectorAll('figure').forEach(draw);
