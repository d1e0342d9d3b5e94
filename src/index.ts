// Whatever is exported here is kept in every later release.
export { definePipeline, type PipelineDefinition } from './engine/define.js';
export type { Mark, Notes } from './engine/pipeline.js';
export type { Row, Value } from './mysql/rows.js';
export { parentChildSink, type ParentChild, type ParentChildOptions } from './sinks/parent-child.js';
export type { Config } from './settings/config.js';
export { startLandfall, type Landfall, type LandfallOptions } from './service/embedded.js';
