interface SdkError {
  message?: unknown;
  code?: unknown;
  status?: unknown;
  config?: { retryConfig?: { currentRetryAttempt?: number } };
}

/**
 * A failed request. It leaves out the SDK's own error, which holds the access token, and any
 * upload's id.
 */
export class GcsError extends Error {
  override readonly name = 'GcsError';
  /** The HTTP status, or else the system's code, such as `ECONNRESET`. */
  readonly code: number | string;
  /** The HTTP status, where there was an answer. */
  readonly status: number | undefined;
  /** Whether the SDK sent the request more than once, as version 9 does. */
  readonly resent: boolean;

  constructor(error: unknown) {
    const { message, code, status, config } = error as SdkError;
    super(String(message).replace(/upload_id=[\w-]+/g, 'upload_id=…'));
    this.status = [status, code].find((value) => typeof value === 'number');
    this.code = this.status ?? (typeof code === 'string' ? code : 'GCS_FAILED');
    this.resent = (config?.retryConfig?.currentRetryAttempt ?? 0) > 0;
  }

  static readonly throw = (error: unknown): never => {
    throw new GcsError(error);
  };
}
