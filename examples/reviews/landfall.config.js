// @ts-check
import { definePipeline, parentChildSink } from 'landfall';

/**
 * @typedef {object} StagedReview
 * @property {string | null} shop
 * @property {string | null} review_id
 * @property {string | null} stars Such as "4/5".
 * @property {string | null} body
 */

const reviews = definePipeline({
  name: 'reviews',
  table: 't_reviews',
  identity: ['shop', 'review_id'],
  partitionBy: ['shop'],

  /** @param {StagedReview} row */
  transform(row, notes) {
    const shop = row.shop?.trim() || notes.reject('shop', 'missing', 'The row has no shop.');
    const id = row.review_id?.trim() || notes.reject('review_id', 'missing', 'The row has no review_id.');
    const stars = /^([1-5])(\/5)?$/.exec(row.stars?.trim() ?? '')?.[1];
    if (row.stars && !stars) notes.warn('stars', 'not-understood', `"${row.stars}" is not 1 to 5 stars.`);
    return {
      parent: { name: shop },
      child: { review_id: id, stars, body: row.body?.trim() },
    };
  },

  sink: parentChildSink({
    parent: { table: 'shops', key: ['name'] },
    child: { table: 'reviews', parentColumn: 'shop_id', key: ['shop_id', 'review_id'] },
  }),
});

/** @type {import('landfall').Config} */
export default { pipelines: [reviews] };
