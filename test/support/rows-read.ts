/** How many rows MySQL reads for some work, by the counters of the session that `query` runs in. */
export async function rowsRead(query: (sql: string) => Promise<any[]>, work: () => Promise<unknown>) {
  const count = async () =>
    (await query("SHOW SESSION STATUS LIKE 'Handler_read%'")).reduce<number>(
      (sum, { Value }) => sum + Number(Value),
      0,
    );
  const before = await count();
  await work();
  return (await count()) - before;
}
