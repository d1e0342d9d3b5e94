import type { Pipeline } from '../pipeline/pipeline.js';
import { companyInfoPipeline, type CompanyFieldsBySource } from './company-info.js';
import { jobDetailsPipeline, type DetailFields } from './job-details.js';
import { jobsPipeline, type JobFields } from './jobs.js';
import { listingStatusPipeline } from './listing-status.js';
import { categoryRankingsPipeline, searchRankingsPipeline, type RankingKeys } from './rankings.js';

export interface BuiltInOptions {
  jobsDatabase: string;
  rankingsDatabase: string;
  jobFields?: JobFields;
  detailFields?: Record<string, DetailFields | undefined>;
  companyFields?: CompanyFieldsBySource;
  rankingKeys?: RankingKeys;
}

export function builtInPipelines(options: BuiltInOptions): Pipeline[] {
  return [
    jobsPipeline(options.jobsDatabase, options.jobFields),
    jobDetailsPipeline(options.jobsDatabase, options.detailFields),
    companyInfoPipeline(options.jobsDatabase, options.companyFields),
    listingStatusPipeline(options.jobsDatabase),
    categoryRankingsPipeline(options.rankingsDatabase, options.rankingKeys),
    searchRankingsPipeline(options.rankingsDatabase, options.rankingKeys),
  ];
}
