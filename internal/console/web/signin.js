// Asks for a token.

import { hasToken, setToken, signOut } from './api.js';
import { byId, setText } from './dom.js';

const form = byId('sign-in');
const field = byId('token');
const error = byId('sign-in-error');

// askForToken resolves once the user has given one, which may still be wrong.
export function askForToken() {
  setText(error, hasToken() ? 'The server does not know that token.' : '');
  setToken('');
  form.hidden = false;
  field.select();
  field.focus();
  return new Promise(resolve => {
    form.onsubmit = event => {
      event.preventDefault();
      const token = field.value.trim();
      if (!/^[!-~]{1,1024}$/.test(token)) {
        setText(error, 'That is not a token: one is a single word of plain letters, digits and signs.');
        return;
      }
      setText(error, '');
      setToken(token);
      resolve();
    };
  });
}

export function closePrompt() {
  form.hidden = true;
  field.value = '';
  byId('sign-out').hidden = !hasToken();
}

byId('sign-out').addEventListener('click', signOut);
