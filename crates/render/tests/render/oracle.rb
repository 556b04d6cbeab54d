# frozen_string_literal: true

# Renders a batch of templates with Ruby's own ERB: JSON in, JSON out.

%w[base64 digest erb json securerandom time uri yaml].each { |library| require library }

request = JSON.parse($stdin.read)
results = request['templates'].map do |template|
  # A class for each template keeps its methods and constants from the next.
  scope = Class.new.include(SuppliedLibraries).class_eval('def scope; binding; end; new.scope', __FILE__, __LINE__)
  JSON.parse(request['bindings']).each { |name, value| scope.local_variable_set(name, value) }
  { Ok: ERB.new(template, trim_mode: '-').result(scope).dup.force_encoding('UTF-8').scrub }
rescue StandardError, ScriptError, SystemStackError => e
  { Err: "#{e.class}: #{e.message.lines.first}".dup.force_encoding('UTF-8').scrub }
end
puts JSON.generate(results)
