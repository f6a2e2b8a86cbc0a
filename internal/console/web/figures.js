// Bytes saved, disk use over time, and inputs a second.

import { byId, setText } from './dom.js';
import { bytes, count, duration, plural } from './format.js';

// The rate is taken over at least this many milliseconds.
const rateWindow = 4000;

// recent holds the samples that this page has seen within that window, and one before.
let recent = [];

export function showFigures({ status, samples, input, events }) {
  const timed = samples.map(sample => ({ ...sample, time: Date.parse(sample.time) }));
  showSaved(status, [...input, ...events].some(span => span.where === 'missing'));
  showDiskUse(timed, status.free_bytes);
  showRate(timed);
}

function showSaved({ input, events, writer, archived_snapshots: kept }, gap) {
  const snapshots = kept.archive.snapshots + kept.remote.snapshots;
  const sum = field => [input.archive, input.remote, events.archive, events.remote].reduce((n, totals) => n + totals[field], 0);
  const [before, after] = [sum('bytes'), sum('stored_bytes')];
  setText(byId('saved'), bytes(Math.max(before - after, 0)));
  const notes = [
    after > 0 && after < before && `Archives are ${(before / after).toFixed(1)} times smaller.`,
    snapshots > 0 && `${plural(snapshots, 'archived snapshot')} ${snapshots === 1 ? 'adds' : 'add'} ${bytes(kept.archive.stored_bytes + kept.remote.stored_bytes)}.`,
    gap && 'Missing segments are not counted.',
    !writer.archiving && 'Archiving is off.',
  ];
  setText(byId('saved-note'), notes.filter(Boolean).join(' ') || 'Nothing is archived yet.');
}

function showDiskUse(samples, free) {
  const [first, last] = [samples[0], samples.at(-1)];
  const elapsed = last.time - first.time;
  const top = Math.max(1, ...samples.map(s => Math.max(s.unarchived_bytes, s.disk_bytes)));
  const line = field => {
    const y = sample => (100 - 96 * sample[field] / top).toFixed(2);
    const x = sample => (elapsed > 0 ? 100 * (sample.time - first.time) / elapsed : 0).toFixed(2);
    return `M${samples.map(sample => `${x(sample)},${y(sample)}`).join('L')}H100`;
  };
  const chart = byId('disk-chart');
  chart.querySelector('.unarchived').setAttribute('d', line('unarchived_bytes'));
  chart.querySelector('.local').setAttribute('d', line('disk_bytes'));
  chart.querySelector('.area').setAttribute('d', `${line('disk_bytes')}V100H0Z`);
  chart.ariaLabel = `Disk use went from ${bytes(first.disk_bytes)} to ${bytes(last.disk_bytes)} in ${duration(elapsed)}.`;
  setText(byId('disk-since'), `${duration(elapsed)} ago`);
  setText(byId('disk-unarchived'), bytes(last.unarchived_bytes));
  setText(byId('disk-local'), bytes(last.disk_bytes));
  setText(byId('disk-free'), bytes(free));
}

function showRate(samples) {
  const now = samples.at(-1);
  // What was seen before this server started says nothing of its rate.
  recent = recent.filter(sample => sample.time >= samples[0].time && sample.time < now.time);
  if (recent.length === 0) recent = samples.slice(0, -1);
  recent = recent.slice(Math.max(recent.findLastIndex(sample => now.time - sample.time >= rateWindow), 0));
  const [then] = recent;
  recent.push(now);
  setText(byId('rate'), then?.time < now.time ? count(1000 * (now.inputs - then.inputs) / (now.time - then.time)) : '–');
}
