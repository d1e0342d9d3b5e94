// Stands in for the `docker` command. It runs nothing, and keeps the one rule of the MySQL image that matters here:
// a volume keeps the password that it was made with. Its state is the JSON file that FAKE_DOCKER names.
import { readFileSync, renameSync, writeFileSync } from 'node:fs';

const file = process.env.FAKE_DOCKER;
const state = JSON.parse(readFileSync(file, 'utf8'));
const args = process.argv.slice(2);
const line = args.join(' ');
state.calls.push(line);

if (line.startsWith('context inspect')) console.log(state.host);
else if (line.startsWith('image inspect')) process.exitCode = state.images.includes(args.at(-1)) ? 0 : 1;
else if (line.startsWith('volume ls')) console.log(Object.keys(state.volumes).join('\n'));
else if (args[0] === 'pull') {
  console.log('4f4fb700ef54: Pull complete');
  state.images.push(args[1]);
} else if (args[0] === 'compose' && args[3] === '-p') {
  const [project, command] = args.slice(4);
  const password = process.env.LANDFALL_STACK_MYSQL_PASSWORD;
  if (command === 'config') console.log('mysql:8.4\napache/kafka:4.4.0');
  if (command === 'ps' && state.running[project]) console.log('mysql\nkafka');
  if (command === 'stop' || command === 'down') delete state.running[project];
  if (command === 'down' && args.includes('--volumes')) delete state.volumes[project];
  if (command === 'up') {
    state.running[project] = true;
    state.volumes[project] ??= password;
    if (state.volumes[project] !== password) process.exitCode = 1;
  }
}
writeFileSync(`${file}.new`, JSON.stringify(state));
renameSync(`${file}.new`, file);
