# frozen_string_literal: true

# The ActiveSupport methods that krane's templates can call, without the gem.

# Lets a template require the parts of ActiveSupport that this file stands in for.
module SuppliedLibraries
  SUPPLIED = %r{\Aactive_support(/core_ext/(object/(blank|try)|hash/(deep_merge|except|keys|reverse_merge|slice)|
                string/(inflections|strip)))?\z}x.freeze

  private

  def require(library)
    !SUPPLIED.match?(library.to_s) && super
  end
end

# Presence.
class Object
  def blank?
    return !match?(/[^[:space:]]/) if is_a?(String)

    respond_to?(:empty?) ? empty? : !self
  end

  def present?
    !blank?
  end

  def presence
    blank? ? nil : self
  end

  def try(name, *arguments, &block)
    public_send(name, *arguments, &block) if !nil? && respond_to?(name)
  end
end

# Merging and keys.
class Hash
  def deep_merge(other, &resolve)
    merge(other) do |key, old, new|
      next old.deep_merge(new, &resolve) if [old, new].all?(Hash)

      resolve ? resolve.call(key, old, new) : new
    end
  end

  def reverse_merge(defaults)
    defaults.merge(self)
  end
  alias with_defaults reverse_merge

  def stringify_keys
    transform_keys(&:to_s)
  end

  def symbolize_keys
    transform_keys { |key| key.respond_to?(:to_sym) ? key.to_sym : key }
  end

  def deep_transform_keys(&block)
    descend = lambda do |value|
      next value.map(&descend) if value.is_a?(Array)

      value.is_a?(Hash) ? value.deep_transform_keys(&block) : value
    end
    transform_keys(&block).transform_values(&descend)
  end

  def deep_stringify_keys
    deep_transform_keys(&:to_s)
  end

  def deep_symbolize_keys
    deep_transform_keys { |key| key.respond_to?(:to_sym) ? key.to_sym : key }
  end

  %w[deep_merge reverse_merge stringify_keys symbolize_keys deep_stringify_keys deep_symbolize_keys].each do |name|
    define_method("#{name}!") { |*arguments, &block| replace(send(name, *arguments, &block)) }
  end
end

# Inflections that need no dictionary.
class String
  def dasherize
    tr('_', '-')
  end

  def underscore
    gsub('::', '/').gsub(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/, '_').tr('-', '_').downcase
  end

  def camelize(first_letter = :upper)
    joined = inflectable.gsub(%r{[_/][a-z\d]*}i) { |word| word[0].sub('/', '::').delete('_') + word[1..].capitalize }
    first_letter == :lower ? joined.sub(/\A./, &:downcase) : joined.upcase_first
  end
  alias camelcase camelize

  def parameterize(separator: '-')
    plain = unicode_normalize(:nfd).gsub(/\p{Mn}/, '')
    raise ArgumentError, 'cannot convert this String' if plain.match?(/[\p{Latin}&&[^A-Za-z]]/)

    words = plain.gsub(/[^\w-]+/, separator)
    (separator.empty? ? words : words.split(separator).reject(&:empty?).join(separator)).downcase
  end

  def humanize
    inflectable.tr('_', ' ').delete_suffix(end_with?('_id') ? ' id' : '').downcase.upcase_first
  end

  def titleize
    underscore.humanize.gsub(/\b[a-z]/, &:upcase)
  end
  alias titlecase titleize

  def demodulize
    rpartition('::').last
  end

  def upcase_first
    sub(/\A./, &:upcase)
  end

  def squish
    split(/[[:space:]]+/).reject(&:empty?).join(' ')
  end

  def strip_heredoc
    width = lines.grep(/\S/).map { |line| line[/\A[ \t]*/].size }.min.to_i
    gsub(/^[ \t]{#{width}}/, '')
  end

  def truncate(limit, omission: '...')
    size > limit ? "#{self[0, limit - omission.size]}#{omission}" : dup
  end

  private

  # Versions of ActiveSupport disagree about anything but plain words.
  def inflectable
    match?(%r{\A([A-Za-z\d][\w /-]*)?\z}) ? self : raise(ArgumentError, 'cannot convert this String')
  end
end

# Number, for words that follow the plain rules of English. Others are refused, not guessed at.
class String
  IRREGULAR = /(?:equipment|information|rice|money|fish|sheep|police|m[ae]n|person|people|child|children|
                ouse|ice|ox|oxen|[ie]x|quiz|um|fe|[afo]|[iu]s|[^s]s|quy|movy|zomby|sery|specy|jean|new)\z/ix.freeze
  private_constant :IRREGULAR

  def pluralize(count = nil)
    return dup if count == 1 || empty?
    raise ArgumentError, 'cannot convert this String' if !match?(/[a-z]\z/) || irregular?
    return sub(/y\z/, 'ies') if match?(/[^aeiouy]y\z/)

    match?(/(?:x|ch|ss|sh)\z/) ? "#{self}es" : "#{self}s"
  end

  def singularize
    singular = sub(/(?<=[^aeiouy])ies\z/, 'y').sub(/(?<=x|ch|ss|sh)es\z/, '').sub(/(?<!s)s\z/, '')
    doubtful = match?(/(?:[cosvz]es|i|[aiu]s|axes|testes)\z/) && !plain_ending?
    raise ArgumentError, 'cannot convert this String' if doubtful

    singular.tap(&:pluralize)
  end

  def classify
    singularize.camelize
  end

  def tableize
    underscore.pluralize
  end

  private

  def irregular?
    match?(IRREGULAR) && !match?(/(?:service|device|price|invoice|box)\z/i)
  end

  def plain_ending?
    match?(/(?:sses|services|devices|prices|invoices|resources|databases|namespaces)\z/i)
  end
end

# Lists in prose.
class Array
  def to_sentence
    size > 2 ? "#{self[0..-2].join(', ')}, and #{last}" : join(' and ')
  end
end

# Durations, as plain seconds.
class Numeric
  { second: 1, minute: 60, hour: 3600, day: 86_400, week: 604_800 }.each do |unit, seconds|
    [unit, "#{unit}s"].each { |name| define_method(name) { self * seconds } }
  end

  def from_now
    Time.now + self
  end

  def ago
    Time.now - self
  end
end
