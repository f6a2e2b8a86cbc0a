// Calls the server's public routes. The token goes in a header, and never in a URL.

import { sentence } from './format.js';
import { recall, remember } from './session.js';

const timeout = 30_000;

// An ApiError has a message for people, and the fields of the server's problem document.
// Its status is 0 if no answer came.
class ApiError extends Error {
  constructor(status, message, problem) {
    super(message);
    this.status = status;
    this.code = problem?.code;
    this.outcome = problem?.outcome;
  }

  // unreachable also covers a proxy that answers in the server's place.
  get unreachable() {
    return [0, 502, 504].includes(this.status);
  }

  // temporary says that the cause lies with the server or the network, and may pass.
  get temporary() {
    return this.unreachable || [408, 429, 503].includes(this.status);
  }
}

let token = recall('token') ?? '';

export const hasToken = () => token !== '';

export function setToken(value) {
  token = value;
  remember('token', value);
}

// signOut leaves the token in memory, for what the page asks until the reload replaces it.
export function signOut() {
  remember('token', '');
  location.reload();
}

// get and post take a path below /v1/, and resolve to the answer's JSON.
export const get = async (path, query) => (await request('GET', query ? `${path}?${new URLSearchParams(query)}` : path)).answer;

export const post = async path => (await request('POST', path)).answer;

// submit posts an input under an idempotency key. It resolves to the answer, and whether
// that is the answer to an earlier request with the same key.
export const submit = (path, body, key) => request('POST', path, body, { 'Idempotency-Key': `"${key}"` });

async function request(method, path, body, headers = {}) {
  if (token) headers.Authorization = `Bearer ${token}`;
  let response, text;
  try {
    response = await fetch(`v1/${path}`, { method, headers, body, cache: 'no-store', signal: AbortSignal.timeout(timeout) });
    text = await response.text();
  } catch (error) {
    throw new ApiError(0, error.name === 'TimeoutError' ? 'The server did not answer in time.' : 'The server could not be reached.');
  }
  const answer = parse(text);
  if (response.ok && answer) return { answer, replayed: response.headers.has('Idempotent-Replayed') };
  const message = sentence(answer?.detail ?? `the server gave an answer that this page cannot read (HTTP ${response.status})`);
  throw new ApiError(response.status, message, answer);
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
