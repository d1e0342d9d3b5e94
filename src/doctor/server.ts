import { hasErrno, MysqlError } from '../mysql/errors.js';
import type { Session } from '../mysql/session.js';
import { advice, error, unsafe, type Finding } from './finding.js';

export type Variables = Record<string, string | undefined>;

const DAY_SECONDS = 86_400;
const PERSIST = "Run this, or set it in the server's configuration:";
const PARSE_ERROR = 1064;

export async function readVariables(session: Session): Promise<Variables> {
  const rows = await session.rows<{ Variable_name: string; Value: string }>('SHOW GLOBAL VARIABLES');
  return Object.fromEntries(rows.map((row) => [row.Variable_name, row.Value]));
}

export function checkServer(variables: Variables): Finding[] {
  const { version = '', read_only: readOnly, max_allowed_packet: packet } = variables;
  const findings: Finding[] = [];
  if (/mariadb/i.test(version) || version.localeCompare('8.0.19', 'en', { numeric: true }) < 0) {
    findings.push(error('version', `The server is version ${version}.`, 'Use MySQL 8.0.19 or later.'));
  }
  if (readOnly === 'ON') {
    const fix = 'Point LANDFALL_MYSQL_URL at the primary. If this is the primary:';
    findings.push(error('read-only', 'The server is read-only.', fix, 'SET GLOBAL read_only = OFF'));
  }
  if (Number(packet) < 2 ** 25) {
    const message = `max_allowed_packet is ${packet}, which a batch of large rows can exceed.`;
    findings.push(advice('packet', message, PERSIST, `SET PERSIST max_allowed_packet = ${2 ** 26}`));
  }
  return findings;
}

const NEEDED = [
  ['binlog_format', 'ROW', 'the binlog does not hold the rows'],
  ['binlog_row_image', 'FULL', 'events would lack columns'],
  ['binlog_row_metadata', 'FULL', 'values could land in the wrong columns after an ALTER'],
] as const;

export function checkBinlog(variables: Variables): Finding[] {
  const findings: Finding[] = [];
  if (variables.log_bin !== 'ON') {
    const fix =
      'Remove skip-log-bin from its configuration and restart it. `landfall run --only reconciler` works without.';
    findings.push(unsafe('binlog', "The server's binlog is off.", fix));
  }
  for (const [name, wanted, harm] of NEEDED) {
    // Later versions have only the row format, and no setting for it.
    if ((variables[name] ?? wanted) === wanted) continue;
    const fix = name === 'binlog_row_metadata' ? PERSIST : 'Run this, then have your crawlers reconnect:';
    const message = `${name} is ${variables[name]}, so ${harm}.`;
    findings.push(unsafe('binlog', message, fix, `SET PERSIST ${name} = ${wanted}`));
  }

  const slowWay = 'Rows in such transactions are read from staging instead, which is slower.';
  if (variables.binlog_transaction_compression === 'ON') {
    const sql = 'SET PERSIST binlog_transaction_compression = OFF';
    findings.push(advice('binlog-compression', `The binlog is compressed. ${slowWay}`, PERSIST, sql));
  }
  if (variables.binlog_row_value_options) {
    const sql = "SET PERSIST binlog_row_value_options = ''";
    findings.push(advice('partial-json', `The binlog holds partial JSON updates. ${slowWay}`, PERSIST, sql));
  }
  const kept =
    Number(variables.binlog_expire_logs_seconds) || Number(variables.expire_logs_days) * DAY_SECONDS;
  if (kept > 0 && kept < 3 * DAY_SECONDS && variables.binlog_expire_logs_auto_purge !== 'OFF') {
    const message = `Binlogs are kept for ${+(kept / 3600).toFixed(2)} h. If the reader is down for longer, all of staging is published again.`;
    const sql = `SET PERSIST binlog_expire_logs_seconds = ${7 * DAY_SECONDS}`;
    findings.push(advice('binlog-retention', message, PERSIST, sql));
  }
  const modes = ['OFF', 'OFF_PERMISSIVE', 'ON_PERMISSIVE', 'ON'];
  if (variables.gtid_mode && variables.gtid_mode !== 'ON') {
    findings.push(
      advice(
        'gtid',
        'GTIDs are off. After a failover, all of staging is published again.',
        'Run these one at a time, each on every server that replicates, and let replicas catch up before the last:',
        'SET PERSIST enforce_gtid_consistency = ON',
        ...modes
          .slice(modes.indexOf(variables.gtid_mode) + 1)
          .map((mode) => `SET PERSIST gtid_mode = ${mode}`),
      ),
    );
  }
  return findings;
}

export async function checkBinlogFilters(session: Session, databases: string[]): Promise<Finding[]> {
  type Status = { Binlog_Do_DB: string; Binlog_Ignore_DB: string };
  const [status] = await session
    .rows<Status>('SHOW BINARY LOG STATUS')
    // Its name before 8.2.
    .catch((cause: unknown) => {
      if (!hasErrno(cause, PARSE_ERROR)) throw cause;
      return session.rows<Status>('SHOW MASTER STATUS');
    })
    .catch((cause: unknown) => {
      // The grant that is missing has a finding of its own.
      if (!(cause instanceof MysqlError) || cause.errno === 0) throw cause;
      return [];
    });
  if (!status) return [];
  const { Binlog_Do_DB: only, Binlog_Ignore_DB: ignored } = status;
  return databases
    .filter((name) => (only ? !only.split(',').includes(name) : ignored.split(',').includes(name)))
    .map((name) =>
      error(
        'binlog-filter',
        `The binlog leaves out the database ${name}, so the reader does not see its changes.`,
        `${only ? `Add binlog-do-db=${name} to` : `Remove binlog-ignore-db=${name} from`} the server's configuration, and restart it.`,
      ),
    );
}
