// Requests to Label Studio's server, and through it to qbuild: see `search_server.py`.
const TIMEOUT_MILLISECONDS = 30_000;

export function send(method, path, content, milliseconds = TIMEOUT_MILLISECONDS) {
  return fetch(path, {
    method,
    headers: { "Content-Type": "application/json", "X-Qbuild": "1" },
    body: JSON.stringify(content),
    signal: AbortSignal.timeout(milliseconds),
  });
}

// A failure's message is a sentence for the reviewer.
export async function ask(question, content, milliseconds) {
  let reply, answer;
  try {
    reply = await send("POST", `/qbuild/${question}`, content, milliseconds);
    answer = await reply.json();
  } catch {
    throw new Error("The server does not answer.");
  }
  if (!reply.ok) throw new Error(answer);
  return answer;
}
