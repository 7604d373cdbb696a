// Talking to Firesight. The token is kept for this origin alone: a cookie would go to every port of the host.
const KEY = "firesight-token";
const PATIENCE_MS = 4000;

export class Unauthorised extends Error {}

// A + in a typed address may mean itself or a space. It is passed on as it came, and the server tries both.
let token = location.search.match(/[?&]token=([^&]*)/)?.[1] ?? localStorage.getItem(KEY) ?? "";

export const hasToken = () => token !== "";

export function useToken(typed) {
  token = encodeURIComponent(typed);
}

export function rememberToken() {
  if (!token || (localStorage.getItem(KEY) === token && !location.search)) return;
  localStorage.setItem(KEY, token);
  history.replaceState(null, "", location.pathname);
}

export function address(path, query = "") {
  return `${path}?${[query, token && `token=${token}`].filter(Boolean).join("&")}`;
}

async function ask(path, query, options = {}) {
  const response = await fetch(address(path, query), { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  if (response.status === 401) throw new Unauthorised("The token is no longer right.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export async function get(path, query) {
  return (await ask(path, query)).json();
}

export async function change(path, body) {
  const headers = { "Content-Type": "application/json", "X-Firesight-Origin": location.origin };
  try {
    await ask(path, "", { method: "POST", headers, body: JSON.stringify(body) });
  } catch (error) {
    const refusal = document.getElementById("refusal");
    refusal.querySelector("p").textContent = `The change was not made. ${error.message}`;
    refusal.showModal();
  }
}
