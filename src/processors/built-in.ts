import type { Pipeline } from '../engine/pipeline.js';
import { companyInfoPipeline, type CompanyFieldsBySource } from './companies/company-info.js';
import { jobDetailsPipeline, type DetailFields } from './jobs/details.js';
import { jobsPipeline, type JobFields } from './jobs/listings.js';
import { listingStatusPipeline } from './jobs/listing-status.js';
import { categoryRankingsPipeline, searchRankingsPipeline, type RankingKeys } from './rankings/rankings.js';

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
