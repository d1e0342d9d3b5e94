// Decodes a Fetch response, and leaves its record batches as bytes.
//
// kafkajs's decoder unpacks batches with the codecs of one global table, which has only gzip and which the
// host program shares. It also unpacks a whole response, with no limit.

/** The version that `decodeFetchResponse` reads. Kafka has had it since 2.3, and zstd needs 10 or later. */
export const FETCH_VERSION = 11;

export interface FetchedPartition {
  partition: number;
  errorCode: number;
  highWatermark: number;
  /** Given only to a fetch that reads committed records. */
  aborted: { producerId: bigint; firstOffset: number }[];
  batches: Buffer;
}

export interface FetchResponse {
  clientSideThrottleTime: number;
  responses: { topicName: string; partitions: FetchedPartition[] }[];
}

export function decodeFetchResponse(bytes: Buffer): FetchResponse {
  let at = 0;
  const take = (length: number): Buffer => bytes.subarray(at, (at += length));
  // A null list or record set has the length -1.
  const length = (): number => Math.max(0, take(4).readInt32BE());
  const partition = (): FetchedPartition => {
    const head = {
      partition: take(4).readInt32BE(),
      errorCode: take(2).readInt16BE(),
      highWatermark: Number(take(8).readBigInt64BE()),
    };
    take(16); // the last stable offset and the first offset
    const aborted = Array.from({ length: length() }, () => ({
      producerId: take(8).readBigInt64BE(),
      firstOffset: Number(take(8).readBigInt64BE()),
    }));
    take(4); // the preferred replica
    return { ...head, aborted, batches: take(length()) };
  };
  const clientSideThrottleTime = take(4).readInt32BE();
  take(6); // the error and the id of a fetch session, which Landfall does not use
  const responses = Array.from({ length: length() }, () => ({
    topicName: take(take(2).readInt16BE()).toString(),
    partitions: Array.from({ length: length() }, partition),
  }));
  return { clientSideThrottleTime, responses };
}
