import type { Session } from './session.js';

/** Gives the same text for names of databases or tables that the server takes to be the same. */
export type Fold = (name: string) => string;

/** With `lower_case_table_names`, as on Windows, macOS and Azure, case means nothing in these names. */
export async function nameFolding(session: Session): Promise<Fold> {
  const [server] = await session.rows<{ folds: number }>('SELECT @@lower_case_table_names AS folds');
  return server!.folds ? (name) => name.toLowerCase() : (name) => name;
}
