import { byId } from './dom.js';
import { formatCompact, formatCount, formatTime } from './format.js';
import UPlot from './uplot.js';

const HEIGHT = 232;
const LEAST_SECONDS_SHOWN = 60;
const SERIES = { admitted: 'Admitted', refused: 'Refused', shadowed: 'Would be refused' };

const container = byId('chart');
const token = (name) => getComputedStyle(container).getPropertyValue(`--${name}`);
let plot;

function fade(name, { ctx, bbox }) {
  const gradient = ctx.createLinearGradient(0, bbox.top, 0, bbox.top + bbox.height);
  gradient.addColorStop(0, `${token(name)}55`);
  gradient.addColorStop(1, `${token(name)}0c`);
  return gradient;
}

function createPlot() {
  const axis = { stroke: token('muted'), font: `11px ${token('sans')}`, ticks: { show: false } };
  const options = {
    width: container.clientWidth,
    height: HEIGHT,
    ms: 1,
    padding: [8, 8, 0, 0],
    cursor: { y: false, drag: { x: false } },
    legend: { markers: { width: 0, fill: (self, index) => self.series[index].stroke() } },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - LEAST_SECONDS_SHOWN * 1000), last] },
      y: { range: (_, _least, most) => [0, Math.max(5, most * 1.1)] },
    },
    axes: [
      { ...axis, size: 28, space: 90, grid: { show: false }, values: (_, times) => times.map(formatTime) },
      {
        ...axis,
        size: 40,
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
        paths: UPlot.paths.spline(),
        points: { show: false },
        value: readout(formatCount),
      })),
    ],
  };
  return new UPlot(options, plot?.data, container);
}

/** The legend shows the second under the pointer, or else the latest. */
function readout(format) {
  return (self, pointedAt, series) => {
    const value = pointedAt ?? self.data[series]?.at(-1);
    return value === undefined || value === null ? '–' : format(value);
  };
}

export function showTimeline(timeline) {
  plot ??= createPlot();
  // A series with nothing in it would only draw over the others.
  const counts = Object.keys(SERIES).map((name) => timeline[name]);
  plot.setData([
    timeline.times,
    ...counts.map((series, i) => (i === 0 || series.some(Boolean) ? series : series.map(() => null))),
  ]);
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
