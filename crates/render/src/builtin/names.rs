//! Names that exist in Ruby. They tell a misspelt name, which is an error, from one that we lack.

pub(super) const ERROR_CLASSES: [&str; 5] = [
    "StandardError",
    "RuntimeError",
    "ArgumentError",
    "KeyError",
    "TypeError",
];

const CONSTANTS: &str = "ENV JSON YAML Base64 Digest::MD5 Digest::SHA1 Digest::SHA256 Digest::SHA384 Digest::SHA512 \
    SecureRandom File URI Time Regexp Range String Symbol Integer Float Numeric Array Hash NilClass TrueClass FalseClass";

/// Public methods of every object, in any Ruby since 2.7 with the libraries that krane loads.
const OBJECT_METHODS: &str = "! != !~ <=> == === =~ __id__ __send__ acts_like? blank? class clone define_singleton_method display \
    dup enum_for eql? equal? extend freeze frozen? hash inspect instance_eval instance_exec instance_of? \
    instance_variable_defined? instance_variable_get instance_variable_set instance_variables is_a? itself kind_of? method \
    methods nil? object_id presence present? pretty_inspect private_methods protected_methods public_method public_methods \
    public_send remove_instance_variable respond_to? send singleton_class singleton_method singleton_methods taint tainted? \
    tap then to_enum to_json to_param to_query to_s to_yaml trust try try! untaint untrust untrusted? yield_self";

const NIL_METHODS: &str = "& ^ | rationalize to_a to_c to_d to_f to_h to_i to_r";

const KERNEL_FUNCTIONS: &str = "Array BigDecimal Complex CSV Digest Float Hash Integer JSON Pathname Rational String URI ` __callee__ \
    __dir__ __method__ abort at_exit autoload autoload? binding block_given? caller caller_locations catch eval exec exit exit! \
    fail fork format gem gets global_variables iterator? j jj lambda load local_variables loop open p pp print printf proc putc \
    puts raise rand readline readlines require require_relative select set_trace_func sleep spawn sprintf srand syscall system \
    test throw trace_var trap untrace_var warn";

const PRELOADED: &str = "base64 digest erb json psych securerandom time uri yaml digest/md5 digest/sha1 digest/sha2 active_support";

/// The parts of ActiveSupport that krane loads and that both engines supply.
const PRELOADED_EXTENSIONS: &str = "object/blank object/try hash/deep_merge hash/except hash/keys hash/reverse_merge hash/slice \
    string/inflections string/strip";

pub(super) fn constant(name: &str) -> Option<&'static str> {
    CONSTANTS
        .split(' ')
        .chain(ERROR_CLASSES)
        .find(|known| *known == name)
}

pub(super) fn is_kernel_method(name: &str) -> bool {
    lists(KERNEL_FUNCTIONS, name) || lists(OBJECT_METHODS, name)
}

pub(super) fn is_nil_method(name: &str) -> bool {
    lists(NIL_METHODS, name) || lists(OBJECT_METHODS, name)
}

pub(super) fn is_preloaded(library: &str) -> bool {
    library
        .strip_prefix("active_support/core_ext/")
        .map_or_else(
            || lists(PRELOADED, library),
            |part| lists(PRELOADED_EXTENSIONS, part),
        )
}

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}
