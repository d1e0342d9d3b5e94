import type { Table } from '../mysql/catalog.js';
import type { Id } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { recordInferredIdReset } from './id-resets.js';
import type { Pipeline } from './pipeline.js';
import {
  readProvenance,
  writeRecords,
  type KnownProvenance,
  type ProvenanceRecord,
  type RowProvenance,
} from './provenance-store.js';
import { findInversions, readEvidence, resetShownBy, type Evidence } from './reset-evidence.js';
import type { Version, VersionOrder } from './versions.js';

/** The name under which a clean table's records are kept. */
export function recordedAs(table: string, into: string | undefined): string {
  return into === undefined ? table : `${into}.${table}`;
}

interface Options {
  pipeline: Pipeline;
  /** Absent where staging must not be read. */
  staging?: Table;
  into?: string;
  readOnly: boolean;
}

/** Tells a sink which versions the clean rows hold, and records in the batch's transaction what it writes. */
export class Provenance {
  /** Pending versions that lost to a row which has left staging, where a reset that nobody saw cannot be ruled out. */
  readonly outranked = new Map<Version, Id>();
  readonly #records: ProvenanceRecord[] = [];

  constructor(
    private readonly session: Session,
    readonly order: VersionOrder,
    private readonly options: Options,
  ) {}

  /** `keys` has the hash of each row's key, by its id. */
  async read(table: string, keys: Map<Id, number>): Promise<Map<Id, KnownProvenance>> {
    const { pipeline, into } = this.options;
    const known = await readProvenance(
      this.session,
      pipeline.name,
      recordedAs(table, into),
      [...keys.keys()],
      keys,
    );
    await this.order.learn([...known.values()].flatMap(({ claims }) => claims.map(({ version }) => version)));
    return known;
  }

  /** Each group's versions lead to one clean row. Afterwards, `order` knows of the id resets that they show. */
  async inferResets(groups: Version[][]): Promise<void> {
    const { session, order } = this;
    const { pipeline, staging, readOnly } = this.options;
    const inversions = findInversions(order, groups);
    if (inversions.length === 0) return;
    const evidence: Evidence = staging
      ? await readEvidence(session, pipeline, staging, inversions)
      : { identities: new Map() };
    // The latest first, since one reset after it explains the others too.
    for (const inversion of inversions.sort((a, b) => b.high.at - a.high.at)) {
      const { high, low } = inversion;
      const by = order.compare(low, high) < 0 && resetShownBy(inversion, evidence, order);
      if (!by) continue;
      order.addInferredReset(high.at + 1);
      if (staging && !readOnly) await recordInferredIdReset(session, pipeline, [high.at + 1, by]);
    }
    for (const { high, low } of inversions) {
      const unwitnessed = low.staged === 'pending' && low.unpublished && !evidence.identities.has(high.id);
      if (unwitnessed && order.compare(low, high) < 0) this.outranked.set(low, high.id);
    }
  }

  recordInserts(table: string, rows: RowProvenance[]): void {
    this.#records.push({
      table: recordedAs(table, this.options.into),
      inserted: true,
      writtenAt: this.order.now,
      rows,
    });
  }

  recordUpdate(table: string, row: RowProvenance, old: KnownProvenance | undefined): void {
    // The batch took its time before it waited for the row's lock.
    const writtenAt = Math.max(this.order.now, (old?.writtenAt ?? 0) + 1);
    this.#records.push({
      table: recordedAs(table, this.options.into),
      inserted: false,
      writtenAt,
      rows: [row],
    });
  }

  /** Writes what was recorded, in one statement. */
  async flush(): Promise<void> {
    await writeRecords(this.session, this.options.pipeline.name, this.#records.splice(0));
  }
}
