import { requireMigrated } from '../schema/migrations.js';
import type { Deployment } from '../service/deployment.js';

/** Throws a FatalError if the service must not start. Any other error is an outage, and it is called again. */
export async function preflight({ db }: Deployment, _parts: readonly string[]): Promise<void> {
  await requireMigrated(db);
}
