// Stages 1, 1b and 3 on the public actor lexis-solutions/jobs-ams-at-scraper.
// The names come from the actor's README. This file has not been run against the live actor.
const actor = 'lexis-solutions/jobs-ams-at-scraper';

// A full scrape marks every AMS listing that it does not see, so both scrapes must cover the same search.
// The incremental one needs that search to give the newest listings first.
const search = { query: 'Softwareentwickler' };

export default {
  jobs: {
    fields: {
      employment_type: 'title',
      company: 'companyName',
      url_location: 'workingLocationXipCode',
      locations: 'workingLocationTown',
      inserted_updated: 'lastUpdatedAt',
      contract_type: 'workingTimeDescription',
      salary: 'generalEqualitiyInfo',
      education: 'educationLevels.description',
    },
  },
  stages: {
    portals: {
      ams: {
        incremental: { actor, input: { ...search, maxItems: 3000 } },
        full: { actor, input: { ...search, maxItems: 100_000 }, maxUsd: 10, requeueChanged: true },
        details: {
          actor,
          /** @param {string[]} urls */
          input: (urls) => ({ startUrls: urls.map((url) => ({ url })), maxItems: urls.length }),
          fields: {
            order_number: null, // the actor gives none
            education: 'educationLevels.description',
            salary: 'generalEqualitiyInfo',
            employment_relationship: 'employmentRelationshipDescription',
            start_timeline: 'availableFrom',
            occupational_group: 'occupations',
            description: 'summary',
          },
        },
      },
    },
  },
};
