// The button that saves a digest of history, as the digest command prints it.

import { get } from './api.js';
import { onFork } from './connection.js';
import { byId, element, oneAtATime, showOutcome } from './dom.js';
import { count } from './format.js';

const outcome = byId('digest-outcome');

export function startDigest() {
  const button = byId('digest');
  button.addEventListener('click', () => oneAtATime(button, saveDigest));
  onFork(() => showOutcome(outcome, ''));
}

async function saveDigest() {
  showOutcome(outcome, 'Hashing…');
  try {
    const { journal, inputs, digest } = await get('digest');
    const link = element('a');
    link.href = `data:text/plain,${encodeURIComponent(`journal ${journal}\ninputs ${inputs}\ndigest ${digest}\n`)}`;
    link.download = `digest-${journal.slice(0, 8)}-${inputs}.txt`;
    link.click();
    showOutcome(outcome, `It covers input ${count(inputs)}. Keep it elsewhere.`);
  } catch (error) {
    showOutcome(outcome, error.message, true);
  }
}
