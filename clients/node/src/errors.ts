/** The server refused a call. `code` is the first word of its error, such as `MISMATCH`, `FULL` or `OOM`. */
export class ServerError extends Error {
  override name = "ServerError";

  constructor(
    readonly code: string,
    cause: Error,
  ) {
    super(cause.message, { cause });
  }
}

/** The connection broke before the reply came, so the call may or may not have taken effect. */
export class ReplyLostError extends Error {
  override name = "ReplyLostError";

  constructor(command: string, options?: ErrorOptions) {
    super(`the connection broke during ${command}, which may or may not have taken effect`, options);
  }
}

/** An error about one key. Its name is quoted, so that a name with a line break can't forge a line of a log. */
export class KeyError extends Error {
  constructor(
    readonly key: string,
    problem: string,
  ) {
    super(`${JSON.stringify(key)} ${problem}`);
  }
}

/** The wait ran out while another caller had the lock, the load or the attempt. */
export class BusyError extends KeyError {
  override name = "BusyError";

  constructor(key: string) {
    super(key, "was still taken by another caller when the wait ran out");
  }
}

/** The lease ended before the work did, so someone else may have the work too. */
export class LeaseLostError extends KeyError {
  override name = "LeaseLostError";

  constructor(key: string) {
    super(key, "lost its lease before the work was finished");
  }
}

/** There is no value to serve, and a failed load has paused loading for its `retryAfter`. */
export class LoadPausedError extends KeyError {
  override name = "LoadPausedError";

  constructor(key: string) {
    super(key, "has no value, and is not being loaded because its last load failed");
  }
}

/** A topic has removed messages that this reader had not finished. */
export class GapError extends KeyError {
  override name = "GapError";

  constructor(key: string) {
    super(key, "has lost messages that this reader had not finished");
  }
}
