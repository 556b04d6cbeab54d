//! Gets and lists.

use moorline_json::{Except, Value};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::request::{Request, bad_json, parse, with_query};
use crate::{Address, Client, Error, Resource, Shape};

/// A set of objects of one kind.
#[derive(Clone, Debug)]
pub struct Scope {
    pub resource: Resource,
    /// Ignored for a cluster-scoped resource.
    pub namespace: String,
    pub shape: Shape,
    /// Selectors in the server's syntax; empty selects everything.
    pub labels: String,
    pub fields: String,
    /// Narrows the set to one object, which a user who may get but not list can still read.
    pub name: Option<String>,
    /// Lists only objects whose JSON holds this text, without parsing the rest.
    pub mentioning: &'static str,
    /// Lists only the first objects, as a sample.
    pub at_most: Option<usize>,
    /// Takes what is not needed out of each listed object, before the next is parsed.
    pub trim: fn(&mut Value),
    /// What is not built of a listed object that comes with its `managedFields`.
    pub except: Except,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// Shows every write that ended before the list began.
    Current,
    /// From the server's watch cache: cheap among many objects, and as far behind as a watch.
    Cached,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub items: Vec<Value>,
    /// The names of further objects, which the caller of [`Client::list_again`] already has.
    pub unchanged: Vec<String>,
    /// Where a watch continues. Empty if the objects could only be read by name.
    pub version: String,
    /// Whether [`Scope::at_most`] has left objects out, or may have.
    pub is_partial: bool,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
    metadata: PageMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PageMetadata {
    #[serde(rename = "resourceVersion")]
    version: String,
    #[serde(rename = "continue")]
    next: String,
}

#[derive(Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    metadata: HeadMetadata<'a>,
}

#[derive(Deserialize)]
struct HeadMetadata<'a> {
    name: &'a str,
    #[serde(rename = "resourceVersion")]
    version: &'a str,
}

/// Takes a name and a `resourceVersion`.
type IsKnown<'a> = Option<&'a (dyn Fn(&str, &str) -> bool + Sync)>;

const PAGE_SIZE: usize = 1000;
const RESTARTS_AFTER_EXPIRY: u32 = 3;

impl Scope {
    pub fn all(resource: &Resource, namespace: &str, shape: Shape) -> Self {
        Self {
            resource: resource.clone(),
            namespace: namespace.to_owned(),
            shape,
            labels: String::new(),
            fields: String::new(),
            name: None,
            mentioning: "",
            at_most: None,
            trim: |_| {},
            except: Except::Nothing,
        }
    }

    pub(crate) fn path(&self, extra: &[(&str, &str)]) -> String {
        let fields = match &self.name {
            Some(name) => format!(
                "metadata.name={}",
                name.replace('\\', "\\\\")
                    .replace(',', "\\,")
                    .replace('=', "\\=")
            ),
            None => self.fields.clone(),
        };
        let selectors = [
            ("labelSelector", self.labels.as_str()),
            ("fieldSelector", &fields),
        ];
        with_query(
            self.resource.collection_path(&self.namespace),
            &[&selectors, extra].concat(),
        )
    }
}

impl Client {
    /// `None` only if the API server says that the object does not exist.
    pub async fn get(&self, at: Address<'_>, shape: Shape) -> Result<Option<Value>, Error> {
        match self
            .send(&Request::get("get", at.path(), shape.accept_object()))
            .await
        {
            Ok(reply) => object_from(reply.body(), at.resource, shape).map(Some),
            Err(error) if error.is_absent() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn list(&self, scope: &Scope, freshness: Freshness) -> Result<Listing, Error> {
        self.list_unknown(scope, freshness, None).await
    }

    /// Spares parsing the objects whose name and `resourceVersion` are known.
    pub async fn list_again(
        &self,
        scope: &Scope,
        freshness: Freshness,
        is_known: impl Fn(&str, &str) -> bool + Sync,
    ) -> Result<Listing, Error> {
        self.list_unknown(scope, freshness, Some(&is_known)).await
    }

    async fn list_unknown(
        &self,
        scope: &Scope,
        freshness: Freshness,
        is_known: IsKnown<'_>,
    ) -> Result<Listing, Error> {
        let mut restarts = 0;
        loop {
            match (
                self.list_pages(scope, freshness, is_known).await,
                &scope.name,
            ) {
                (Err(error), _)
                    if error.code() == Some(410) && restarts < RESTARTS_AFTER_EXPIRY =>
                {
                    restarts += 1
                }
                (Err(error), Some(name)) if error.is_forbidden() => {
                    let object = self
                        .get(scope.resource.at(&scope.namespace, name), scope.shape)
                        .await?;
                    return Ok(Listing {
                        items: object.into_iter().collect(),
                        ..Listing::default()
                    });
                }
                (result, _) => return result,
            }
        }
    }

    async fn list_pages(
        &self,
        scope: &Scope,
        freshness: Freshness,
        is_known: IsKnown<'_>,
    ) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        let mut next = String::new();
        loop {
            let version = if freshness == Freshness::Cached && next.is_empty() {
                "0"
            } else {
                ""
            };
            let path = scope.path(&[
                ("limit", &scope.at_most.unwrap_or(PAGE_SIZE).to_string()),
                ("continue", &next),
                ("resourceVersion", version),
            ]);
            let reply = self
                .send(&Request::get("list", path, scope.shape.accept_list()))
                .await?;
            let page: Page<'_> = parse(reply.body())?;
            for item in
                page.items.into_iter().flatten().filter(|item| {
                    scope.mentioning.is_empty() || item.get().contains(scope.mentioning)
                })
            {
                if let Some(is_known) = is_known
                    && let Ok(Head { metadata }) = serde_json::from_str(item.get())
                    && is_known(metadata.name, metadata.version)
                {
                    listing.unchanged.push(metadata.name.to_owned());
                    continue;
                }
                let mut object = object_in(item.get(), &scope.resource, scope.shape, scope.except)?;
                (scope.trim)(&mut object);
                listing.items.push(object);
            }
            (listing.version, next) = (page.metadata.version, page.metadata.next);
            if next.is_empty() || scope.at_most.is_some() {
                listing.is_partial = !next.is_empty();
                return Ok(listing);
            }
        }
    }
}

pub(crate) fn object_from(json: &[u8], resource: &Resource, shape: Shape) -> Result<Value, Error> {
    let json = str::from_utf8(json).map_err(|_| Error::Reply("JSON that is not UTF-8".into()))?;
    object_in(json, resource, shape, Except::Nothing)
}

fn object_in(
    json: &str,
    resource: &Resource,
    shape: Shape,
    except: Except,
) -> Result<Value, Error> {
    let except = match shape {
        // They are often the larger half.
        Shape::Lean => Except::LeftOut(&["metadata", "managedFields"]),
        Shape::Full | Shape::Metadata => except,
    };
    let mut object = moorline_json::parse(json, except).map_err(bad_json)?;
    if !object["metadata"].is_object() {
        return Err(Error::Reply("an object without metadata".into()));
    }
    resource.adopt(&mut object, shape);
    Ok(object)
}
