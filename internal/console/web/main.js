// Finds out who the user is, and runs the parts of the page that are theirs.

import { get } from './api.js';
import { showConnection } from './connection.js';
import { byId, setText } from './dom.js';
import { describeWith, followJournal, openRecord } from './history.js';
import { Journal } from './journal.js';
import { Poller } from './poll.js';
import { askForToken, closePrompt } from './signin.js';

let pollers = [];
const hurry = () => pollers.forEach(poller => poller.hurry());
const journal = new Journal({ onOpen: openRecord, onChange: hurry });
const machine = 'script' in byId('machine').dataset ? await import('./machine/main.js') : {};
const market = machine.Market && new machine.Market({ onChange: hurry });
describeWith(machine.describe);

async function identify() {
  for (;;) {
    try {
      return await get('me');
    } catch (error) {
      showConnection(error.status === 401 ? null : error);
      await (error.status === 401 ? askForToken() : new Promise(resolve => setTimeout(resolve, 1000)));
    }
  }
}

function showFor(user) {
  byId('journal').hidden = byId('history').hidden = !user?.operator;
  byId('machine').hidden = !user;
  byId('trader-note').hidden = !user || user.operator;
  setText(byId('trader'), user?.account ?? '');
}

// watch resolves when the server no longer takes the user for who they were, as after a
// restart with other keys.
function watch(user) {
  return new Promise(resolve => {
    const poll = (refresh, errorLine) => new Poller(refresh, error => {
      if (error?.status === 401 || error?.status === 403) return resolve();
      showConnection(error?.unreachable ? error : null);
      setText(errorLine, error && !error.unreachable ? error.message : '');
    });
    pollers = market ? [poll(() => market.refresh(), byId('market-error'))] : [];
    if (user.operator) pollers.push(poll(async () => followJournal(await journal.refresh()), byId('journal-error')));
  });
}

document.addEventListener('visibilitychange', hurry);

for (;;) {
  const user = await identify();
  closePrompt();
  market?.setUser(user);
  showFor(user);
  await watch(user);
  pollers.forEach(poller => poller.stop());
  showFor(null);
  await new Promise(resolve => setTimeout(resolve, 1000));
}
