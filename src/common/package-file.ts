import { fileURLToPath } from 'node:url';

/** The absolute path of a file that ships in the package, such as `schemas/sql`. */
export function packageFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}
