import type { Pipeline } from '../pipeline/pipeline.js';
import { jobsPipeline, type JobFields } from './jobs.js';
import { categoryRankingsPipeline, searchRankingsPipeline, type RankingKeys } from './rankings.js';

export interface BuiltInOptions {
  jobsDatabase: string;
  rankingsDatabase: string;
  jobFields?: JobFields;
  rankingKeys?: RankingKeys;
}

export function builtInPipelines(options: BuiltInOptions): Pipeline[] {
  return [
    jobsPipeline(options.jobsDatabase, options.jobFields),
    categoryRankingsPipeline(options.rankingsDatabase, options.rankingKeys),
    searchRankingsPipeline(options.rankingsDatabase, options.rankingKeys),
  ];
}
