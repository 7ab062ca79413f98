//! Shortens a store's refusal to its code and message.
//!
//! The errors of `object_store` quote the whole reply. That is XML, and can repeat the request's
//! access key and session token.

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

#[derive(Debug)]
pub(super) struct PlainRefusals;

#[derive(Debug)]
struct Service(HttpClient);

impl HttpConnector for PlainRefusals {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Service(ReqwestConnector::default().connect(options)?)))
    }
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.execute(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        Ok(HttpResponse::from_parts(head, summary(&body).map_or(body.into(), Into::into)))
    }
}

/// S3, Azure and GCS all have `Code` and `Message` elements. Azure adds lines of ids to the message.
fn summary(body: &[u8]) -> Option<String> {
    let document = roxmltree::Document::parse(str::from_utf8(body).ok()?).ok()?;
    let text =
        |name| document.descendants().find(|it| it.has_tag_name(name))?.text()?.lines().next();
    let code = text("Code")?;
    Some(text("Message").map_or(code.to_owned(), |message| format!("{code}: {message}")))
}

#[cfg(test)]
mod tests {
    use super::summary;

    #[test]
    fn a_refusal_is_its_code_and_message() {
        let s3 = "<?xml version=\"1.0\"?>\n<Error><Code>SignatureDoesNotMatch</Code>\
                  <Message>Check &apos;key&apos;.</Message><AWSAccessKeyId>AKIA</AWSAccessKeyId></Error>";
        let azure = "\u{feff}<?xml version=\"1.0\"?><Error><Code>AuthorizationFailure</Code>\
                     <Message>Not authorized.\nRequestId:1\nTime:2</Message></Error>";
        assert_eq!(summary(s3.as_bytes()).unwrap(), "SignatureDoesNotMatch: Check 'key'.");
        assert_eq!(summary(azure.as_bytes()).unwrap(), "AuthorizationFailure: Not authorized.");
        assert_eq!(summary(b"Bad Gateway"), None);
    }
}
