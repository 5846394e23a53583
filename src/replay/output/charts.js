// Runs in the HTML report, after uPlot. Draws a chart in each figure that carries a series.

const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);
const figureOf = (_, value) => value?.toLocaleString('en-US') ?? '–';
const timeOf = (_, ms) => (ms === null ? '–' : new Date(ms).toISOString().slice(0, 19).replace('T', ' '));
const compact = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 });
const WHOLE_STEPS = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();

function ticksOf(_, times, _axis, _space, gapMs) {
  const dates = times.map((ms) => timeOf(_, ms).slice(0, 10));
  if (gapMs >= 86_400_000) return dates;
  return times.map((ms, i) => {
    const clock = timeOf(_, ms).slice(11, gapMs < 60_000 ? 19 : 16);
    return dates[i] === dates[i - 1] ? clock : `${clock}\n${dates[i]}`;
  });
}

function draw(figure) {
  const { start, stepMs, matched, refused } = JSON.parse(figure.dataset.series);
  const times = matched.map((_, i) => Date.parse(start) + i * stepMs);
  const size = () => ({ width: figure.clientWidth, height: 220 });
  const axis = { stroke: colour('--muted'), font: '12px system-ui, sans-serif', ticks: { show: false } };
  const bars = (label, name) => ({
    label,
    fill: colour(name),
    width: 0,
    paths: uPlot.paths.bars({ align: 1, size: [0.85, Infinity] }),
    points: { show: false },
    value: figureOf,
  });
  const options = {
    ...size(),
    ms: 1,
    tzDate: (ms) => uPlot.tzDate(new Date(ms), 'Etc/UTC'),
    cursor: { y: false, points: { show: false }, sync: { key: 'report' } },
    scales: {
      x: { range: (_, min, max) => [min, Math.max(max, times[0]) + stepMs] },
      y: { range: (_, _min, max) => [0, Math.max(1, max) * 1.05] },
    },
    axes: [
      { ...axis, grid: { show: false }, space: 80, size: 42, values: ticksOf },
      {
        ...axis,
        grid: { stroke: colour('--line'), width: 1 },
        size: 46,
        incrs: WHOLE_STEPS,
        values: (_, ticks) => ticks.map(compact.format),
      },
    ],
    series: [{ label: 'UTC', value: timeOf }, bars('Requests', '--requests'), bars('Refused', '--refused')],
  };
  const chart = new uPlot(options, [times, matched, refused], figure);
  new ResizeObserver(() => chart.setSize(size())).observe(figure);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => chart.redraw());
}

document.querySelectorAll('[data-series]').forEach(draw);
