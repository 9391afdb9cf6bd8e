// The calls to the hub.

/** The hub sends a line every two seconds. */
const SILENCE_SECONDS = 8;
/** The hub itself waits three for the owner. */
const DESCRIBE_SECONDS = 5;

/**
 * @param {string} path
 * @param {Named | undefined} named
 * @param {RequestInit} options
 */
async function call(path, named, options) {
  // Without any password that the address has, which `fetch` would refuse.
  const url = new URL(`page/${path}`, location.origin + location.pathname);
  url.search = new URLSearchParams({ ...named }).toString();
  const reply = await fetch(url, { ...options, headers: { "Fleetward-Page": "1" } });
  if (!reply.ok) throw new Error((await reply.text()).trim() || `HTTP status ${reply.status}`);
  return reply;
}

/**
 * @param {Named} named
 * @param {AbortSignal} stop
 * @returns {Promise<Description>}
 */
export async function describe(named, stop) {
  const overdue = AbortSignal.timeout(DESCRIBE_SECONDS * 1000);
  try {
    const reply = await call("describe", named, { signal: AbortSignal.any([stop, overdue]) });
    return await reply.json();
  } catch (error) {
    throw overdue.aborted ? new Error(`no answer came in ${DESCRIBE_SECONDS} seconds`) : error;
  }
}

/**
 * Ends once the reconcile has.
 * @param {Named} named
 * @returns {Promise<ResyncResponse>}
 */
export async function resync(named) {
  return (await call("resync", named, { method: "POST" })).json();
}

/**
 * Hands each line of the feed to `take`, and fails with the reason once there are no more.
 * @param {(line: Line) => void} take
 * @param {AbortSignal} stop
 * @returns {Promise<never>}
 */
export async function follow(take, stop) {
  const own = new AbortController();
  const giveUp = () =>
    own.abort(new Error(`the hub has been silent for ${SILENCE_SECONDS} seconds`));
  let silence = setTimeout(giveUp, SILENCE_SECONDS * 1000);
  try {
    const reply = await call("feed", undefined, { signal: AbortSignal.any([stop, own.signal]) });
    const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (;;) {
      const chunk = await reader?.read();
      if (!chunk || chunk.done) throw new Error("the hub closed the stream");
      clearTimeout(silence);
      silence = setTimeout(giveUp, SILENCE_SECONDS * 1000);
      const lines = (unfinished + chunk.value).split("\n");
      unfinished = lines.pop() ?? "";
      for (const text of lines) {
        /** @type {Line} */
        const line = JSON.parse(text);
        if (line.error !== undefined) throw new Error(line.error);
        take(line);
      }
    }
  } catch (error) {
    if (own.signal.aborted) throw own.signal.reason;
    throw error instanceof TypeError ? new Error("the hub cannot be reached") : error;
  } finally {
    clearTimeout(silence);
    own.abort();
  }
}
