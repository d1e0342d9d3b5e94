// A bad deploy. Its keys look like Landfall's own, so a later replay does not adopt the rows.
export default { rankings: { keys: { categoryProduct: (row) => `lf1|wrong|${row.id}` } } };
