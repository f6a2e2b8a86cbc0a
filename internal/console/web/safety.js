// The line at the top that answers "is my history safe?".
//
// Any part of the page can add to it under a name of its own: reportCopies says how far
// some copies of the history reach, and reportConcerns what is wrong. The gravest concern
// decides the verdict.

import { byId, setText } from './dom.js';
import { sentence } from './format.js';

// verdicts has one for each level of concern, the gravest first.
const verdicts = {
  danger: 'Your history is damaged',
  unknown: 'Your history may not be safe',
  warning: 'Your history needs attention',
};

const copies = new Map();
const concerns = new Map();

// reportCopies takes a list of { text, elsewhere }. text is a whole sentence, and elsewhere
// says that the copy would outlast this server's disk.
export function reportCopies(source, list) {
  copies.set(source, list);
  show();
}

// reportConcerns takes a list of { level, text }, which replaces the source's last.
export function reportConcerns(source, list) {
  concerns.set(source, list);
  show();
}

function show() {
  const [held, wrong] = [copies, concerns].map(reports => [...reports.values()].flat());
  const level = Object.keys(verdicts).find(level => wrong.some(concern => concern.level === level));
  if (!level && held.length === 0) return;
  const safe = held.some(copy => copy.elsewhere) ? 'Your history is safe.' : 'Your history is safe on this disk.';
  const stale = held.length > 0 && wrong.some(concern => concern.level === 'unknown');
  byId('safety').dataset.level = level ?? 'safe';
  setText(byId('verdict'), level ? sentence(`${verdicts[level]}: ${wrong.map(concern => concern.text).join('; ')}`) : safe);
  setText(byId('copies'), (stale ? 'As last seen: ' : '') + held.map(copy => copy.text).join(' '));
}
