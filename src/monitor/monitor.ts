import type { Part } from '../common/lifecycle.js';
import type { Applied } from '../pipeline/batch.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import type { Deployment } from '../service/deployment.js';

export interface Monitor {
  run: Part;
  /** Called right after this process has committed a batch from the stream. */
  applied(pipeline: Pipeline, applied: Applied): void;
}

export interface MonitorOptions {
  /** Whether the reader and the processors, of those that run in this process, have started. */
  isReady: () => boolean;
  /** Called with the dashboard's address. */
  onListening?: (url: string) => void;
}

/** Not built yet: it serves nothing. */
export function createMonitor(_deployment: Deployment, { onListening }: MonitorOptions): Monitor {
  return {
    run: (signal) =>
      new Promise((resolve) => (onListening?.(''), signal.addEventListener('abort', () => resolve()))),
    applied: () => undefined,
  };
}
