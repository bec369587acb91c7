"""A student's page of feedback. It shows no output of their code, which could hold a hidden test's inputs."""

from jinja2 import Environment

from parl_lite.course.grades import ADJUSTMENT, DAYS_LATE, OVERRIDE, Grade

PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ result.assignment }}: {{ student }}</title>
<style>
  body { max-width: 46em; margin: auto; padding: 1em; font: 16px/1.5 sans-serif; overflow-wrap: anywhere; }
  h2 { margin-bottom: 0.2em; font-size: 1.2em; }
  pre { padding: 0.7em; background: #f3f3f3; white-space: pre-wrap; }
  .failed { color: #a33f00; }
</style>
<h1>{{ result.assignment }}: {{ grade.score | points }} of {{ result.max_score | points }}</h1>
<p>{{ student }}{% if result.file %}, {{ result.file }}{% endif %}<br>Status: {{ grade.status }}</p>
{% for note in result.notes %}<p class="failed">{{ note }}</p>
{% endfor %}
{% if grade.points(OVERRIDE) is none %}
{% if grade.penalty %}<p>Late penalty: {{ grade.penalty | points }} taken off.</p>{% endif %}
{% if grade.points(ADJUSTMENT) %}<p>Adjustment: {{ "%+g" % grade.points(ADJUSTMENT) }}.</p>{% endif %}
{% endif %}
{% for row in (DAYS_LATE, ADJUSTMENT, OVERRIDE) if grade.comment(row) %}<p>{{ grade.comment(row) }}</p>
{% endfor %}
{% if result.digest %}
{% for name, problem in result.problems.items() %}
<h2>{{ name }}: {{ problem.score | points }} of {{ problem.max_score | points }}</h2>
<ul>
{% for x in problem.visible %}
{% if x.passed %}<li>Passed: {{ x.name }}</li>
{% else %}<li class="failed">Failed: {{ x.name }}. {{ x.detail }} {{ x.hint }}</li>
{% endif %}
{% endfor %}
{% if problem.hidden %}
<li{% if false in problem.hidden %} class="failed"{% endif %}>Hidden checks: {{ problem.hidden | sum }} of
{{ problem.hidden | length }} passed.
<ul>{% for hint in problem.hints %}<li>{{ hint }}</li>{% endfor %}</ul></li>
{% endif %}
</ul>
{% endfor %}
{% for name, most in result.written.items() %}
<h2>{{ name }}: {{ "not marked, out" if grade.points(name) is none else grade.points(name) | points }}
of {{ most | points }}</h2>
{% for title, text in result.work if title == name %}<pre>{{ text }}</pre>{% endfor %}
<p>{{ grade.comment(name) }}</p>
{% endfor %}
<h2>Your cells</h2>
{% for title, text in result.work if title not in result.written %}<p>{{ title }}</p><pre>{{ text }}</pre>
{% else %}<p>You added or changed none.</p>
{% endfor %}
{% endif %}
</html>
"""

_environment = Environment(autoescape=True, trim_blocks=True)
_environment.filters["points"] = lambda value: f"{round(value, 2):g}"
_page = _environment.from_string(
    PAGE, {"OVERRIDE": OVERRIDE, "ADJUSTMENT": ADJUSTMENT, "DAYS_LATE": DAYS_LATE}
)


def feedback(student: str, grade: Grade) -> bytes:
    return _page.render(student=student, grade=grade, result=grade.result).encode(errors="replace")
