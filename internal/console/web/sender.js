// Sends inputs so that none is applied twice, and none is left in doubt.
//
// Each input gets an idempotency key, which is stored before it is sent. If the answer is
// lost, the page asks the server what became of that key. It never sends an input again by
// itself, since the user may no longer want it. If the user does, it goes under the same key.

import { get, submit } from './api.js';
import { lastInput, onFork, takesInputs } from './connection.js';
import { element, setText, showOutcome, syncList } from './dom.js';
import { refreshNow, watch } from './poll.js';
import { recall, remember } from './session.js';

// A refusal is shown for at least so many milliseconds, even if its cause is gone.
const readingTime = 4000;

const newKey = () => [...crypto.getRandomValues(new Uint8Array(16))].map(byte => byte.toString(16).padStart(2, '0')).join('');

// findOut gives a request's { answer } or its { fate }, and neither if the server cannot be asked.
async function findOut({ key, after }) {
  try {
    const [answer] = await get('inputs', { key });
    return { answer };
  } catch (error) {
    // The pulse is read afresh, since the last may date from before an outage.
    const now = error.code === 'unknown_key' && await get('pulse').catch(() => null);
    if (now?.last_input === undefined) return {};
    return { fate: now.last_input - after > now.key_window ? 'forgotten' : 'absent' };
  }
}

export class Sender {
  #name;
  #options;
  #outcome = element('p', 'outcome');
  #list = element('ul', 'doubts');
  // #unanswered has the requests whose answer has not come, until the user sends them
  // again or dismisses them. A look-up adds "answer" to one, or else a "fate":
  //  - "absent" if the journal does not have it.
  //  - "forgotten" if the key would have left the server's window by now.
  //  - "refused" is given by send. The browser repeats a request whose connection is cut, so
  //    the refusal may be of a second try. The key is kept, unseen, until that is ruled out.
  #unanswered;
  #sending = new Set();
  #refusal;

  // A Sender shows its results in root, whose id also names what it stores.
  //  - summarize(request, answer) gives { text, failed } for an input that the journal has.
  //  - explain(message) may reword the server's refusal.
  //  - onAnswer(request, answer) is called when an input turns out to be in the journal.
  constructor(root, options) {
    this.#name = `unanswered.${root.id}`;
    this.#options = options;
    this.#unanswered = recall(this.#name) ?? [];
    root.role = 'status';
    root.append(this.#outcome, this.#list);
    this.#show();
    onFork(() => {
      this.#unanswered = this.#unanswered.map(request => ({ ...request, answer: undefined, fate: undefined }));
      this.#say('');
      this.#show();
    });
    watch(() => this.#refresh());
  }

  // send takes { path, body, label, terms, base64 }. label names the input to the user, and
  // base64 says that body is in that form. Two requests with equal terms, which are the
  // body unless set, ask for the same thing. It resolves to the answer, if one came.
  async send(wanted) {
    const terms = wanted.terms ?? `${wanted.base64 ? 'base64' : 'text'} ${wanted.body}`;
    if (this.#sending.has(terms)) return undefined;
    const earlier = this.#unanswered.find(request => request.terms === terms);
    const request = earlier ?? { ...wanted, terms, key: newKey(), after: lastInput() };
    if (!earlier) this.#unanswered.push(request);
    const neverInDoubt = !earlier || earlier.fate === 'refused';
    request.fate = undefined;
    this.#sending.add(terms);
    this.#say('Sending…');
    this.#show();
    const body = request.base64 ? Uint8Array.from(atob(request.body), char => char.charCodeAt(0)) : request.body;
    const { answer, replayed, error } = request.answer
      ? { answer: request.answer, replayed: true }
      : await submit(request.path, body, request.key).catch(error => ({ error }));
    this.#sending.delete(terms);

    if (answer) {
      const { text, failed } = this.#options.summarize(request, answer);
      this.#say(earlier && replayed ? `${text} It had arrived the first time, and was not applied twice.` : text, failed);
      this.#forget(request);
      this.#options.onAnswer?.(request, answer);
    } else if (error.outcome === 'not_applied') {
      this.#say(`${request.label} was refused. ${this.#options.explain?.(error.message) ?? error.message}`, true);
      if (error.temporary) this.#refusal = { key: request.key, label: request.label, at: performance.now() };
      if (error.temporary && neverInDoubt) request.fate = 'refused';
      else if (!earlier) this.#forget(request);
    } else {
      this.#say('');
    }
    this.#show();
    refreshNow();
    return answer;
  }

  // refuse shows why a form was not sent at all.
  refuse(text) {
    this.#say(text, true);
  }

  #say(text, failed) {
    this.#refusal = null;
    showOutcome(this.#outcome, text, failed);
  }

  #forget({ key }) {
    this.#unanswered = this.#unanswered.filter(request => request.key !== key);
  }

  async #refresh() {
    // One that is absent is asked for again, since it may only be held up on its way.
    for (const request of this.#unanswered.filter(request => !request.answer && !this.#sending.has(request.terms))) {
      await this.#lookUp(request);
      this.#show();
    }
    const refusal = this.#refusal;
    const inDoubt = this.#unanswered.some(({ key, fate }) => key === refusal?.key && fate !== 'absent');
    if (refusal && !inDoubt && takesInputs() && performance.now() - refusal.at > readingTime) {
      this.#say(`${refusal.label} was not applied. You can send it again now.`);
    }
  }

  async #lookUp(request) {
    const { answer, fate } = await findOut(request);
    if (this.#sending.has(request.terms) || !this.#unanswered.includes(request)) return;
    if (answer) {
      Object.assign(request, { answer, fate });
      if (this.#refusal?.key === request.key) this.#say('');
      this.#options.onAnswer?.(request, answer);
      refreshNow();
    } else if (request.fate !== 'refused') {
      request.fate = fate;
    } else if (fate && takesInputs()) {
      this.#forget(request);
    }
  }

  #show() {
    remember(this.#name, this.#unanswered);
    syncList(this.#list, this.#unanswered.filter(request => request.fate !== 'refused' && !this.#sending.has(request.terms)), {
      key: request => request.key,
      create: request => this.#row(request),
      update: (row, request) => {
        const [text, again, dismiss] = row.children;
        row.className = request.answer ? 'found' : '';
        setText(text, this.#describe(request));
        again.hidden = request.fate !== 'absent';
        dismiss.hidden = !request.fate && !request.answer;
      },
    });
  }

  #describe(request) {
    if (request.answer) return `The answer was lost, and has been found. ${this.#options.summarize(request, request.answer).text}`;
    if (request.fate === 'forgotten') return `${request.label} may have been applied: the server can no longer tell. Check before you send it again.`;
    if (request.fate === 'absent') return `${request.label} has not arrived, and will not be sent again unless you ask.`;
    return `${request.label} got no answer, and may have arrived. This page will find out as soon as the server answers.`;
  }

  #row(request) {
    const button = (text, onclick) => Object.assign(element('button', '', text), { type: 'button', onclick });
    return element('li', '', element('p'), button('Send again', () => this.send(request)), button('Dismiss', () => {
      this.#forget(request);
      this.#show();
    }));
  }
}
