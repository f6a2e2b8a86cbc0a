// Calls the server's public routes. The token goes in a header, and never in a URL.

const timeout = 30_000;
const tokenKey = 'daybook.token';

// An ApiError has a message for people. Its status is 0 if no answer came. For commands,
// its outcome is "not_applied" if they are surely not in the journal.
class ApiError extends Error {
  constructor(status, message, outcome) {
    super(message);
    this.status = status;
    this.outcome = outcome;
  }

  // unreachable also covers a proxy that answers in the server's place.
  get unreachable() {
    return [0, 502, 504].includes(this.status);
  }
}

let token = stored(storage => storage.getItem(tokenKey)) ?? '';

// stored does without storage where the browser forbids it.
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export const hasToken = () => token !== '';

export function setToken(value) {
  token = value;
  stored(storage => storage.setItem(tokenKey, value));
}

// signOut leaves the token in memory, for what the page asks until the reload replaces it.
export function signOut() {
  stored(storage => storage.removeItem(tokenKey));
  location.reload();
}

export const get = (path, query) => request('GET', query ? `${path}?${new URLSearchParams(query)}` : path);

export const post = (path, body) => request('POST', path, body);

async function request(method, path, body) {
  const headers = {};
  if (token) headers.Authorization = `Bearer ${token}`;
  if (body) headers['Content-Type'] = 'application/json';
  let response, text;
  try {
    response = await fetch(`v1/${path}`, {
      method, headers, body: JSON.stringify(body), cache: 'no-store', signal: AbortSignal.timeout(timeout),
    });
    text = await response.text();
  } catch (error) {
    throw new ApiError(0, error.name === 'TimeoutError' ? 'The server did not answer in time.' : 'The server could not be reached.');
  }
  const answer = parse(text);
  if (response.ok && answer) return answer;
  const message = sentence(answer?.detail ?? `the server gave an answer that this page cannot read (HTTP ${response.status})`);
  throw new ApiError(response.status, message, answer?.outcome);
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

const sentence = text => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith('.') ? '' : '.');
