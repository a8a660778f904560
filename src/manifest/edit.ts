import { isAlias, isMap, isNode, isScalar, isSeq, visit, type Document, type Node, type Pair } from 'yaml';

type Path = (string | number)[];

/**
 * The node at `path`, made safe to edit: neither it nor a node above it is shared through an anchor, an alias or a
 * merge key any longer. Every other anchor stays.
 */
export function editable(document: Document, path: Path): Node | undefined {
  let node: unknown = document.contents;
  for (const step of path) {
    if (!isMap(node) && !isSeq(node)) return undefined;
    detach(document, node);
    const child: unknown = node.get(step, true);
    if (isAlias(child)) node.set(step, copyOf(document, child));
    node = node.get(step, true);
  }
  if (!isNode(node)) return undefined;
  detach(document, node);
  return node;
}

/** Lets `node` and all below it be deleted, by giving each alias of them a copy. */
export function release(document: Document, node: Node): void {
  visit(node, (_key, each) => void (isNode(each) && expandAliases(document, each)));
}

function detach(document: Document, node: Node): void {
  expandAliases(document, node);
  const isMerge = ({ key }: Pair): boolean => isScalar(key) && (typeof key.value === 'symbol' || key.value === '<<');
  if (!isMap(node) || !node.items.some(isMerge)) return;
  const merged = Object.entries(node.toJS(document) as object);
  for (const { value } of node.items.filter(isMerge)) if (isNode(value)) release(document, value);
  node.items = node.items.filter((pair) => !isMerge(pair));
  for (const [key, value] of merged)
    if (!node.has(key)) node.add(document.createPair(key, value, { aliasDuplicateObjects: false }));
}

function expandAliases(document: Document, node: Node): void {
  if (isAlias(node) || !node.anchor) return;
  visit(document, { Alias: (_key, alias) => (alias.resolve(document) === node ? copyOf(document, alias) : undefined) });
  node.anchor = undefined;
}

function copyOf(document: Document, node: Node): Node {
  return document.createNode(node.toJS(document), { aliasDuplicateObjects: false });
}
