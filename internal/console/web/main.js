// Finds out who the user is, and starts the parts of the page that are theirs. For another
// user the page is loaded afresh.

import { get } from './api.js';
import { startCluster } from './cluster.js';
import { showConnected, showLost, watchConnection } from './connection.js';
import { byId, setText } from './dom.js';
import { startHistory } from './history.js';
import { startInputs } from './inputs.js';
import { startJournal } from './journal.js';
import { startPast } from './past.js';
import { claimSession } from './session.js';
import { askForToken, closePrompt } from './signin.js';

async function identify() {
  for (;;) {
    try {
      return await get('me');
    } catch (error) {
      if (error.status === 401) {
        showConnected();
        await askForToken();
      } else {
        showLost('Reconnecting', error.message);
        await new Promise(resolve => setTimeout(resolve, 1000));
      }
    }
  }
}

// withoutMachine leaves the journal's sections working when the machine's own script fails.
function withoutMachine(error) {
  setText(byId('machine-error'), `The machine's own part of this page did not start: ${error.message}. Reload to try again.`);
  return {};
}

const user = await identify();
closePrompt();
claimSession(user);
const machine = 'script' in byId('machine').dataset ? await import('./machine/main.js').catch(withoutMachine) : {};

// A form is shown only once its script is there to take it.
setText(byId('account-name'), user.account ?? '');
byId('account-note').hidden = user.operator;
for (const id of ['safety', 'journal', 'history', 'inputs']) byId(id).hidden = !user.operator;
if (user.operator) {
  startHistory(machine.describe);
  startPast(machine.stateAt);
  startInputs();
  startCluster();
  startJournal();
}
watchConnection(user, machine.stopped ?? 'Inputs are refused');
try {
  byId('machine').hidden = byId('machine-error').textContent !== '';
  await machine.start?.(user);
} catch (error) {
  withoutMachine(error);
}
