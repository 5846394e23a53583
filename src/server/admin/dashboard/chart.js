import { byId } from './dom.js';
import { formatCompact, formatTime } from './format.js';
import UPlot from './uplot.js';

/** @import { DashboardStatus as Status } from '../status.js' */

const HEIGHT = 232;
/** Half the width of a time, which is centred on its tick and may stand at the very end of the axis. */
const LABEL_OVERHANG = 28;
const POINTS = 60;
const TICK_STEPS_MS = [10_000, 15_000, 30_000, 60_000, 120_000];
const SERIES = { admitted: 'Admitted', refused: 'Refused', shadowed: 'Would be refused' };

const container = byId('chart');
const token = (name) => getComputedStyle(container).getPropertyValue(`--${name}`);
const shownSeconds = () => Number(byId('shown-seconds').value);
let plot;

function fade(name, { ctx, bbox }) {
  const gradient = ctx.createLinearGradient(0, bbox.top, 0, bbox.top + bbox.height);
  gradient.addColorStop(0, `${token(name)}55`);
  gradient.addColorStop(1, `${token(name)}0c`);
  return gradient;
}

function createPlot() {
  const axis = { stroke: token('muted'), font: `11px ${token('sans')}`, ticks: { show: false } };
  /** @type {UPlot.Options} */
  const options = {
    width: container.clientWidth,
    height: HEIGHT,
    ms: 1,
    padding: [8, LABEL_OVERHANG, 0, 0],
    cursor: { y: false, drag: { x: false } },
    legend: { markers: { width: 0, fill: (_, index) => token(Object.keys(SERIES)[index - 1]) } },
    scales: {
      x: { range: (_, _first, last) => [(last ?? Date.now()) - (shownSeconds() - 1) * 1000, last ?? Date.now()] },
      y: { range: (_, _least, most) => [0, Math.max(5, most * 1.1)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 70,
        incrs: TICK_STEPS_MS,
        grid: { show: false },
        values: (_, times) => times.map(formatTime),
      },
      {
        ...axis,
        size: 46,
        space: 40,
        grid: { stroke: token('line'), width: 1 },
        values: (_, counts) => counts.map(formatCompact),
      },
    ],
    series: [
      { label: 'Time', value: readout(formatTime) },
      ...Object.entries(SERIES).map(([name, label]) => ({
        label,
        stroke: token(name),
        width: 2,
        ...(name === 'shadowed' ? { dash: [6, 4] } : { fill: (self) => fade(name, self) }),
        paths: UPlot.paths.spline?.(),
        points: { show: false },
        value: readout(formatCompact, 0),
      })),
    ],
  };
  return new UPlot(options, plot?.data, container);
}

/** The legend shows the point under the pointer, or else the latest. */
function readout(format, ifEmpty) {
  return (self, _value, series, index) => {
    const value = self.data[series]?.at(index ?? -1) ?? ifEmpty;
    return value === undefined ? '–' : format(value);
  };
}

/**
 * Averages the last seconds into points. Steps follow the clock, so that a point keeps its value as it moves left.
 * @param {Status['timeline']} timeline
 */
function pointsOf({ times, ...counts }) {
  const stepMs = (shownSeconds() / POINTS) * 1000;
  const steps = new Map();
  for (let i = Math.max(0, times.length - shownSeconds()); i < times.length; i++) {
    const step = stepMs > 1000 ? Math.floor(Number(times[i]) / stepMs) : i;
    steps.set(step, [...(steps.get(step) ?? []), i]);
  }
  const averages = (values) =>
    Array.from(steps.values(), (step) => step.reduce((sum, i) => sum + values[i], 0) / step.length);
  // A series with nothing in it would only draw over the others.
  const lines = Object.keys(SERIES).map((name) => averages(counts[name]));
  return [
    averages(times).map(Math.round),
    ...lines.map((line, i) => (i === 0 || line.some(Boolean) ? line : line.map(() => null))),
  ];
}

/** @param {Status['timeline']} timeline */
export function showTimeline(timeline) {
  plot ??= createPlot();
  plot.setData(pointsOf(timeline));
  plot.setLegend({ idx: plot.cursor.idx });
}

new ResizeObserver(() => {
  if (container.clientWidth > 0) plot?.setSize({ width: container.clientWidth, height: HEIGHT });
}).observe(container);

// A canvas does not follow the style sheet.
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => {
  plot?.destroy();
  plot &&= createPlot();
});
