# The built-in functions that take filters, or that are shortest in jq. Each may use those above it.

# Choosing by type.
def nulls: select(. == null);
def values: select(. != null);
def booleans: select(type == "boolean");
def numbers: select(type == "number");
def strings: select(type == "string");
def arrays: select(type == "array");
def objects: select(type == "object");
def iterables: select(_is_iterable);
def scalars: select(_is_iterable | not);
def finites: select(isfinite);
def normals: select(isnormal);

# Loops.
def repeat(f): f, repeat(f);
def while(holds; next): select(holds) | ., (next | while(holds; next));
def until(done; next): if done then . else next | until(done; next) end;
def recurse(f): ., (f | recurse(f));
def recurse(f; holds): recurse(f | select(holds));
def range(to): range(0; to);
def range($from; $to; $step):
  $from | if $step > 0 then while(. < $to; . + $step) elif $step < 0 then while(. > $to; . + $step) else empty end;

# Parts of a stream.
def limit($count; f):
  if $count < 0 then error("limit doesn't support negative count") else select($count != 0) | _take($count; f) end;
def skip($count; f):
  if $count < 0 then error("skip doesn't support negative count")
  elif $count == 0 then f
  else foreach f as $result ($count; . - 1; select(. < 0) | $result) end;
def nth($count; f): if $count < 0 then error("nth doesn't support negative indices") else first(skip($count; f)) end;
def last(f): reduce f as $result ([]; [$result]) | .[] as $last | $last;
def isempty(f): first((f | false), true);
def any(f; holds): first((f | select(holds) | true), false);
def all(f; holds): first((f | select(holds | not) | false), true);
def any(holds): any(.[]; holds);
def all(holds): all(.[]; holds);
def any: any(.);
def all: all(.);
def add(f): reduce f as $term (null; . + $term);
def add: add(.[]);

# Arrays and objects.
def first: .[0];
def last: .[-1];
def nth($index): .[$index];
def in(container): . as $key | container | has($key);
def inside(whole): . as $part | whole | contains($part);
def map_values(f): .[] |= f;
def with_entries(f): to_entries | map(f) | from_entries;
def sort_by(key): _sort_by(map([key]));
def group_by(key): _group_by(map([key]));
def unique_by(key): _unique_by(map([key]));
def _distinct(key): _distinct_by(map([key]));
def min_by(key): _min_by(map([key]));
def max_by(key): _max_by(map([key]));
def index(part): indices(part) | first;
def rindex(part): indices(part) | .[-1:] | first;
def transpose: (map(length) | max // 0) as $width | [range($width) as $column | map(.[$column])];
def combinations:
  if length > 0 then first[] as $head | .[1:] | combinations | [$head] + . else [] end;
def combinations(count): . as $choices | [range(count) | $choices] | combinations;
def walk(f): if type == "array" then map(walk(f)) elif type == "object" then .[] |= walk(f) end | f;

# Paths.
def paths(f): path(.. | select(f)) | select(. != []);
def paths: path(..) | select(. != []);
def del(f): delpaths([path(f)]);
def pick(f): . as $whole | reduce path(f) as $path (null; setpath($path; $whole | getpath($path)));

# Values as streams of [PATH, LEAF], with a [PATH] after the last part of each array or object.
def tostream:
  def events($path):
    if _is_iterable and length > 0 then
      keys_unsorted as $keys | ($keys[] as $key | .[$key] | events($path + [$key])), [$path + $keys[-1:]]
    else [$path, .] end;
  events([]);
def fromstream(events):
  foreach events as $event ({};
    if .is_whole then {} end
    | ($event | length == 2) as $is_leaf
    | if $is_leaf then setpath(["value"] + $event[0]; $event[1]) end
    | .is_whole = (($event[0] | length) == if $is_leaf then 0 else 1 end);
    select(.is_whole).value);
def truncate_stream(events): . as $depth | null | events | select((first | length) > $depth) | first |= .[$depth:];

# Relations.
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);
def JOIN($index; rows; key): rows | [., $index[key]];
def JOIN($index; rows; key; merge): JOIN($index; rows; key) | merge;
def JOIN($index; key): [JOIN($index; .[]; key)];
def IN(candidates): any(candidates == .; .);
def IN(f; candidates): any(f == candidates; .);

# Strings.
def trimstr($edge): ltrimstr($edge) | rtrimstr($edge);
def match(regex): _matches(regex)[];
def match(regex; flags): _matches(regex; flags)[];
def capture(regex): _captures(regex)[];
def capture(regex; flags): _captures(regex; flags)[];
def scan($regex; $flags): _scan($regex; $flags)[];
def scan(regex): _scan(regex; null)[];
def split($regex; $flags): _split($regex; $flags);
def splits($regex; $flags): _split($regex; $flags)[];
def splits(regex): _split(regex; null)[];
def sub($regex; replacement; $flags): _substitute($regex; $flags; replacement);
def sub($regex; replacement): _substitute($regex; ""; replacement);
def gsub($regex; replacement; flags): sub($regex; replacement; flags + "g");
def gsub($regex; replacement): _substitute($regex; "g"; replacement);

# Numbers and times.
def abs: if . <= 0 and type == "number" then length elif . < 0 then -. end;
def todateiso8601: strftime("%Y-%m-%dT%H:%M:%SZ");
def fromdateiso8601: strptime("%Y-%m-%dT%H:%M:%SZ") | mktime;
def todate: todateiso8601;
def fromdate: fromdateiso8601;
def have_decnum: true;
def have_literal_numbers: true;

# The log, and stopping.
def debug: (_log(["DEBUG:", .]) | empty), .;
def debug(messages): (messages | debug | empty), .;
def stderr: (_log(.) | empty), .;
def halt_error: halt_error(5);
